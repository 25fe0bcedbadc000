"""Pipelines whose cost could grow with what they have seen. Each checks its result.

Their worker is this process, so they report through `progress`.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms import trigger, userstate, window
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.utils.timestamp import Duration, Timestamp

ROWS_PER_TICK = 200
WINDOWS_PER_TICK = 50
TICK_SECONDS = 0.02


@dataclass
class Progress:
    outputs: list[int] = field(default_factory=list)
    merge_requests: list[int] = field(default_factory=list)
    """How many windows each one had."""
    has_output: threading.Event = field(default_factory=threading.Event)
    is_measured: threading.Event = field(default_factory=threading.Event)
    """Until this is set, `Ticks` emits no more than it takes to get a first output."""


progress = Progress()


def report(n: int) -> None:
    progress.outputs.append(n)
    progress.has_output.set()


class InOrder(OffsetRestrictionTracker):
    """Can be checkpointed but not shared out, like one partition of a log."""

    def try_split(self, fraction_of_remainder: float) -> Any:
        return None if fraction_of_remainder else super().try_split(0)


class CountingSource(beam.DoFn, beam.RestrictionProvider):
    """Its restriction is the numbers below `count`, which are read in order."""

    def __init__(self, count: int) -> None:
        self.count = count

    def initial_restriction(self, _: bytes) -> OffsetRange:
        return OffsetRange(0, self.count)

    def create_tracker(self, restriction: OffsetRange) -> InOrder:
        return InOrder(restriction)

    def restriction_size(self, *_: object) -> int:
        return 1


class Ticks(CountingSource):
    """Emits n at second n, in a bundle of its own, and moves its watermark there."""

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        _: bytes,
        tracker: Any = beam.DoFn.RestrictionParam(),
        estimator: Any = beam.DoFn.WatermarkEstimatorParam(
            ManualWatermarkEstimator.default_provider()
        ),
    ) -> Iterator[Any]:
        n = tracker.current_restriction().start
        if n < 2 or progress.is_measured.is_set():
            if not tracker.try_claim(n):
                return
            estimator.set_watermark(Timestamp(n))
            yield window.TimestampedValue(n, n)
        tracker.defer_remainder(Duration(TICK_SECONDS))


def growing_multimap(start: beam.PCollection, count: int) -> beam.PCollection:
    """Each tick adds rows to a triggered, global side input, and looks up one key."""

    def rows(n: int) -> Iterator[tuple[int, int]]:
        return ((ROWS_PER_TICK * n + row, n) for row in range(ROWS_PER_TICK))

    def look_up(n: int, side: Any) -> int:
        assert list(side[0]) == [0]
        return n

    ticks = start | beam.ParDo(Ticks(count))
    refreshed = beam.WindowInto(
        window.GlobalWindows(),
        trigger=trigger.Repeatedly(trigger.AfterCount(1)),
        accumulation_mode=trigger.AccumulationMode.ACCUMULATING,
    )
    side = ticks | beam.FlatMap(rows) | refreshed
    return ticks | beam.Map(look_up, beam.pvalue.AsMultiMap(side))


class ReadOwnWindow(beam.DoFn):
    """Its bundles outlast a tick, so the side input changes while they run."""

    def process(self, n: int, side: Iterable[int]) -> Iterator[int]:
        assert list(side) == [n]
        yield n

    def finish_bundle(self) -> None:
        time.sleep(1.5 * TICK_SECONDS)


def windowed_side_input(
    start: beam.PCollection, count: int, old_windows: int
) -> beam.PCollection:
    """Each tick reads its own window. The first fills old ones, as a long run would."""

    def values(n: int) -> Iterator[Any]:
        ages = range(1 if n else 1 + old_windows)
        return (window.TimestampedValue(n, n - age) for age in ages)

    seconds = window.FixedWindows(1)
    ticks = start | beam.ParDo(Ticks(count)) | beam.WindowInto(seconds)
    side = ticks | beam.FlatMap(values) | "SideWindows" >> beam.WindowInto(seconds)
    return ticks | beam.ParDo(ReadOwnWindow(), beam.pvalue.AsIter(side))


class NeverMerged(window.WindowFn):
    """A merging window function that only the SDK can run. Each window stays apart."""

    def assign(self, context: Any) -> list[window.IntervalWindow]:
        return [window.IntervalWindow(context.timestamp, context.timestamp + 1)]

    def merge(self, context: Any) -> None:
        progress.merge_requests.append(len(context.windows))

    def get_window_coder(self) -> Any:
        return beam.coders.coders.IntervalWindowCoder()


class Batches(CountingSource):
    """A bounded source of one key's values, each at its own time, in many bundles."""

    def process(
        self, _: bytes, tracker: Any = beam.DoFn.RestrictionParam()
    ) -> Iterator[Any]:
        first = tracker.current_restriction().start
        for n in range(first, first + WINDOWS_PER_TICK):
            if not tracker.try_claim(n):
                return
            yield window.TimestampedValue((0, n), 2 * n)
        tracker.defer_remainder(Duration(TICK_SECONDS))


def custom_merging(start: beam.PCollection, count: int) -> beam.PCollection:
    """Groups `count` windows of one key."""
    pairs = start | beam.ParDo(Batches(count)).with_output_types(tuple[int, int])
    groups = pairs | beam.WindowInto(NeverMerged()) | beam.GroupByKey()
    return groups | beam.FlatMapTuple(lambda _, values: values)


class SetTimers(beam.DoFn):
    """Sets a timer for each value, with a tag and a time of its own."""

    TIMER = userstate.TimerSpec("timer", TimeDomain.WATERMARK)

    def process(
        self, pair: tuple[int, int], timer: Any = beam.DoFn.TimerParam(TIMER)
    ) -> Any:
        timer.set(Timestamp(pair[1]), dynamic_timer_tag=str(pair[1]))

    @userstate.on_timer(TIMER)
    def fire(self, tag: Any = beam.DoFn.DynamicTimerTagParam) -> Iterator[int]:
        yield int(tag)


def many_timers(start: beam.PCollection, count: int, keys: int) -> beam.PCollection:
    def pairs(_: bytes) -> Iterator[tuple[int, int]]:
        return ((n % keys, n) for n in range(count))

    return start | beam.FlatMap(pairs) | beam.ParDo(SetTimers())
