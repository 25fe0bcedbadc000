"""Compares what two runners made of a scenario."""

import enum
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    description: str
    script: str
    lines: list[str]
    """What the scenario recorded, sorted."""
    error: str | None = None


class Verdict(enum.StrEnum):
    AGREE = "agree"
    DIFFER = "differ"
    SKIPPED = "skipped"


def verdict(expected: Outcome, expected_again: Outcome, got: Outcome) -> Verdict:
    """The DirectRunner is no reference where it fails, or disagrees with itself."""
    if expected.error is not None or expected != expected_again:
        return Verdict.SKIPPED
    return Verdict.AGREE if got == expected else Verdict.DIFFER


def comparison(expected: Outcome, got: Outcome) -> Iterator[str]:
    """The script, and each recorded line with the side that has it."""
    yield f"script: {expected.script}"
    if got.error is not None:
        yield f"failed: {' '.join(got.error.split())}"
    wanted, seen = Counter(expected.lines), Counter(got.lines)
    sides = {"both": wanted & seen, "expected": wanted - seen, "got": seen - wanted}
    for line in sorted(wanted | seen):
        for side, lines in sides.items():
            yield from [f"{side:8} {line}"] * lines[line]
