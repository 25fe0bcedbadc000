"""Writes a script, and edits it between its runs as a user would."""

import subprocess
import sys
import textwrap
from pathlib import Path


class Script:
    """A user's own, which is edited between its runs."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        path.write_text(textwrap.dedent(text))

    def edit(self, old: str, new: str) -> None:
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))

    def run(
        self, *flags: str, status: int = 0, typed: str = ""
    ) -> subprocess.CompletedProcess[str]:
        return command(
            [sys.executable, "-B", self.path, *flags], self.path.parent, status, typed
        )


def command(
    words: list[str | Path], folder: Path, status: int = 0, typed: str = ""
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        words, cwd=folder, input=typed, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done
