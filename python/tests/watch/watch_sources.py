"""Seeded sources that relist, reorder and share times, and what each must emit."""

import math
import random
from typing import Any

from apache_beam.transforms.window import TimestampedValue

from fresnel_runner.watch import PollResult
from watch_jobs import next_round

Listing = list[tuple[str, int]]
"""Outputs with their times in seconds."""


def rounds_of(seed: int) -> list[Listing]:
    """Times drift upwards from before 1970, with many ties and steps back."""
    rng = random.Random(seed)
    known: Listing = []
    rounds = []
    for number in range(rng.randint(1, 7)):
        for _ in range(rng.choice([0, 1, 5, 30])):
            known.append((f"output {len(known)}", 3 * number + rng.randint(-8, 0)))
        listing = rng.choices(known, k=rng.randint(0, 2 * len(known)))
        touched = rng.sample(listing, len(listing) // 8)
        listing += [(value, time + rng.randint(-4, 4)) for value, time in touched]
        rng.shuffle(listing)
        rounds.append(listing)
    return rounds


def poll(seed: int) -> PollResult[str]:
    rounds, number = rounds_of(seed), next_round(seed)
    outputs = [TimestampedValue(*output) for output in rounds[number]]
    if number + 1 == len(rounds):
        return PollResult.complete(outputs)
    return PollResult.incomplete(outputs)


def expected(rounds: list[Listing], lateness: float | None) -> Listing:
    """The documented rules. Exact mode has infinite lateness; a strict cursor, none."""
    emitted: Listing = []
    remembered: dict[str, Any] = {}
    for listing in rounds:
        cursor = max((time for _, time in emitted), default=-math.inf)
        if lateness is None:
            emitted += [(value, time) for value, time in listing if time > cursor]
            continue
        floor = cursor - lateness
        remembered = {v: time for v, time in remembered.items() if time >= floor}
        for value, time in listing:
            if time >= floor and value not in remembered:
                remembered[value] = time
                emitted.append((value, time))
    return emitted


def watermark(
    start: int, rounds: list[Listing], promises: dict[int, int], lateness: float | None
) -> int:
    """Each round moves it to its promise, or else to its earliest new output."""
    reached, emitted = start, 0
    for number in range(len(rounds)):
        new = expected(rounds[: number + 1], lateness)[emitted:]
        emitted += len(new)
        earliest = min((time for _, time in new), default=start)
        reached = max(reached, promises.get(number, earliest))
    return reached
