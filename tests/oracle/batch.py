"""Which family and which TestStream script a seed has."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

FAMILIES = ("panes", "chain", "timers", "sides")
SEEDS_PER_SCRIPT = 10


@dataclass(frozen=True)
class Batch:
    """Scenarios that share a script, and run as the branches of one pipeline."""

    family: str
    script_seed: int
    seeds: Sequence[int]


def batches(seeds: range, families: Sequence[str]) -> Iterator[Batch]:
    """Seeds 1 to 10 share the first script, and the families take turns by script."""
    scripts = itertools.groupby(seeds, lambda seed: (seed - 1) // SEEDS_PER_SCRIPT)
    for script_seed, sharing in scripts:
        yield Batch(families[script_seed % len(families)], script_seed, list(sharing))
