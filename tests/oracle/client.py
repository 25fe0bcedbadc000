"""A JVM that runs batches as jobs, with `java/Client.java`."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from oracle.batch import Batch
from oracle.verdict import Outcome

JVM_FLAGS = [
    "-Xmx3g",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
]
SMALL_FILE = "staged.txt"
"""Is in the JVM's folder, for jobs that would otherwise stage the whole class path."""


class ClientError(Exception):
    """The JVM itself broke, which says nothing about a runner."""


class Client:
    def __init__(self, classpath: str, log: Path, job_seconds: int) -> None:
        self._log = log
        self._job_seconds = job_seconds
        self._scratch = tempfile.TemporaryDirectory(prefix="fresnel-oracle-")
        Path(self._scratch.name, SMALL_FILE).write_text("one small artifact")
        flags = [*JVM_FLAGS, f"-Djava.io.tmpdir={self._scratch.name}"]
        with log.open("wb") as sink:
            self._process = subprocess.Popen(
                ["java", *flags, "-cp", classpath, "Client"],
                cwd=self._scratch.name,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=sink,
                text=True,
            )

    def run(self, batch: Batch, options: Sequence[str]) -> list[Outcome]:
        """An outcome for each seed. If the job fails, all of them have its error."""
        request = {
            "options": [*options, "--stableUniqueNames=OFF"],
            "family": batch.family.upper(),
            "scriptSeed": batch.script_seed,
            "seeds": batch.seeds,
            "seconds": self._job_seconds,
        }
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            status = self._process.wait()
            raise ClientError(f"java exited with status {status}; see {self._log}")
        return [Outcome(**outcome) for outcome in json.loads(answer)]

    def close(self) -> None:
        """Also ends a `run` that another thread is waiting in."""
        self._process.kill()
        self._process.wait()
        self._scratch.cleanup()
