"""Turns the durations and timestamps that users give into whole microseconds."""

import math
from collections.abc import Sequence
from datetime import timedelta

from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Duration, Timestamp

LONGEST_MICROS = 2**63 - 1

# Rounds travel in the global window, which expires a day before the greatest timestamp.
END_OF_TIME_MICROS: int = GlobalWindow().max_timestamp().micros


def duration_micros(name: str, value: Duration | timedelta | float) -> int:
    """The length of the argument called `name`, in which a number means seconds."""
    micros: float
    if isinstance(value, Duration):
        micros = value.micros
    elif isinstance(value, timedelta):
        micros = value // timedelta(microseconds=1)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        micros = value * 1_000_000
    else:
        raise TypeError(
            f"Watch: {name} must be seconds, a Duration or a timedelta, not {value!r}"
        )
    if not 0 <= micros < math.inf:
        raise ValueError(f"Watch: {name} must be finite and not negative: {value!r}")
    return min(round(micros), LONGEST_MICROS)


def event_micros(timestamps: Sequence[Timestamp]) -> list[int]:
    """Rounds down any timestamp that is finer than a microsecond."""
    try:
        return [timestamp.micros for timestamp in timestamps]
    except ValueError:
        return [timestamp.nanos // 1000 for timestamp in timestamps]
