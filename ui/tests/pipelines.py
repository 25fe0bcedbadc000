"""The pipelines that the dashboard's tests watch. Each function builds one."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.metrics import Metrics
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms import userstate, window
from apache_beam.transforms.periodicsequence import PeriodicImpulse
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.utils.timestamp import Duration, Timestamp

from e2e.sources import NO_END, LogTracker, Poll
from fresnel_runner.watch import PollResult, Watch

NOON = 978_350_400  # 2001-01-01 12:00:00 UTC
MARKUP = "<img src=x onerror=alert(1)>"


class Beacon(beam.DoFn, beam.RestrictionProvider):
    """Never ends. Its watermark is the wall clock, or else stays at `stuck_at`.

    While stuck it emits into the three windows of ten seconds from noon on.
    """

    def __init__(self, stuck_at: int | None = None) -> None:
        self.stuck_at = stuck_at

    def initial_restriction(self, _: bytes) -> OffsetRange:
        return OffsetRange(0, NO_END)

    def create_tracker(self, restriction: OffsetRange) -> LogTracker:
        return LogTracker(restriction)

    def restriction_size(self, *_: object) -> int:
        return 1

    def truncate(self, *_: object) -> None:
        """A drain reads no further."""

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        _: bytes,
        tracker: Any = beam.DoFn.RestrictionParam(),
        estimator: Any = beam.DoFn.WatermarkEstimatorParam(
            ManualWatermarkEstimator.default_provider()
        ),
    ) -> Iterator[Any]:
        if not tracker.try_claim(tracker.current_restriction().start):
            return
        now = self.stuck_at or time.time()
        for offset in (0, 10, 20) if self.stuck_at else (0,):
            for key in ("common", "common", "common", "rare"):
                yield window.TimestampedValue((key, 1), now + offset)
        estimator.set_watermark(Timestamp(now))
        tracker.defer_remainder(Duration(0.1))


def read(pipeline: beam.Pipeline, name: str = "Read", stuck: bool = False) -> Any:
    impulse = pipeline | f"Start{name}" >> beam.Impulse()
    return impulse | name >> beam.ParDo(Beacon(NOON + 4 if stuck else None))


def tally(key: str, ones: Iterable[int]) -> tuple[str, int]:
    Metrics.counter("test", "windows").inc()
    return key, sum(ones)


class Count(beam.PTransform):
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds

    def expand(self, pairs: Any) -> Any:
        return (
            pairs
            | "Window" >> beam.WindowInto(window.FixedWindows(self.seconds))
            | "Group" >> beam.GroupByKey()
            | "Sum" >> beam.MapTuple(tally)
        )


def flowing(pipeline: beam.Pipeline) -> None:
    _ = read(pipeline) | "Count" >> Count(1)


def stalled_source(pipeline: beam.Pipeline) -> None:
    _ = read(pipeline, stuck=True) | "Count" >> Count(10)


class Remind(beam.DoFn):
    TOMORROW = userstate.TimerSpec("tomorrow", TimeDomain.REAL_TIME)
    NOTE = userstate.BagStateSpec("note", beam.coders.VarIntCoder())

    def process(
        self,
        _: object,
        timer: Any = beam.DoFn.TimerParam(TOMORROW),
        note: Any = beam.DoFn.StateParam(NOTE),
    ) -> None:
        note.add(1)
        timer.set(Timestamp.now() + 86_400)

    # The end of the input fires it at once. Set again, for a key with state, it waits.
    @userstate.on_timer(TOMORROW)
    def ring(
        self, timer: Any = beam.DoFn.TimerParam(TOMORROW)
    ) -> Iterator[tuple[str, int]]:
        timer.set(Timestamp.now() + 86_400)
        yield "ring", 1


def far_timer(pipeline: beam.Pipeline) -> None:
    _ = (
        pipeline
        | "Start" >> beam.Impulse()
        | "Stamp" >> beam.Map(lambda _: window.TimestampedValue(("key", 1), NOON))
        | "Remind" >> beam.ParDo(Remind()).with_input_types(tuple[str, int])
        | "Count" >> Count(10)
    )


def unready_side_input(pipeline: beam.Pipeline) -> None:
    rates = beam.pvalue.AsList(read(pipeline, "Rates", stuck=True))
    orders = pipeline | "Orders" >> beam.Impulse()
    _ = orders | "Convert" >> beam.Map(lambda order, _: order, rates)


def parse_price(_: bytes) -> int:
    raise ValueError("no price in this line")


def failing(pipeline: beam.Pipeline) -> None:
    _ = pipeline | beam.Impulse() | "Parse" >> beam.Map(parse_price)


def markup(pipeline: beam.Pipeline) -> None:
    def count(_: object) -> str:
        Metrics.counter("test", MARKUP).inc()
        return MARKUP

    _ = (
        read(pipeline, "<script>", stuck=True)
        | "<script>alert(1)</script>" >> beam.Map(lambda pair: (count(pair), 1))
        | "<b>Count" >> Count(10)
    )


def chatty(pipeline: beam.Pipeline) -> None:
    def speak(_: bytes) -> None:
        logging.info("the lamp is lit")
        logging.warning("fog ahead %s", "<script>alert(1)</script>")

    _ = pipeline | beam.Impulse() | "Speak" >> beam.Map(speak)
    # The job has to last until the worker has sent its logs.
    far_timer(pipeline)


def watching(pipeline: beam.Pipeline) -> None:
    def poll(_: bytes) -> PollResult[str]:
        return PollResult.incomplete(["a.log", "b.log"])

    _ = pipeline | beam.Impulse() | "Files" >> Watch(poll, poll_interval=0.1)


def long_chain(pipeline: beam.Pipeline) -> None:
    """Each link is two stages: a grouping, and the step that takes its groups apart."""
    pairs = read(pipeline, stuck=True) | beam.WindowInto(window.FixedWindows(10))
    for link in range(250):
        pairs = (
            pairs
            | f"Group{link}" >> beam.GroupByKey()
            | f"Sum{link}" >> beam.MapTuple(tally)
        )


@dataclass
class Ship:
    name: str


def weigh(ship: Ship) -> int:
    weight = len(ship.name)
    for _ in range(200):
        weight += sum(range(30_000))
    return weight


class Deck(beam.PTransform):
    def __init__(self, depth: int) -> None:
        self.depth = depth

    def expand(self, ships: Any) -> Any:
        for number in range(20):
            ships |= f"Pass{self.depth}.{number}" >> beam.Map(lambda ship: ship)
        ships |= f"Shuffle{self.depth}" >> beam.Reshuffle()
        return ships | "Lower" >> Deck(self.depth + 1) if self.depth < 2 else ships


def sixty_steps(pipeline: beam.Pipeline) -> None:
    names = pipeline | "Names" >> beam.Create([MARKUP, *"abcdefghi"])
    ships = names | "Build" >> beam.Map(Ship) | "Deck" >> Deck(0)
    _ = ships | "Weigh" >> beam.Map(weigh)


def long_error(pipeline: beam.Pipeline) -> None:
    def refuse(_: Ship) -> None:
        raise ValueError("x" * 100_000)

    ships = pipeline | beam.Impulse() | beam.Map(lambda _: Ship("Ada"))
    _ = ships | "Refuse" >> beam.Map(refuse)


def hanging(pipeline: beam.Pipeline) -> None:
    def hang(pair: tuple[str, int]) -> tuple[str, int]:
        while True:
            time.sleep(0.05)

    _ = read(pipeline) | "Hang" >> beam.Map(hang) | "Count" >> Count(1)


def slow_ticks(pipeline: beam.Pipeline) -> None:
    ticks = pipeline | "Tick" >> PeriodicImpulse(fire_interval=5)
    _ = ticks | beam.Map(lambda _: ("tick", 1)) | "Count" >> Count(1)


def replay(pipeline: beam.Pipeline) -> None:
    """Its events are of 1970, and it stands still for a while at the twentieth."""

    def events(second: int) -> list[tuple[str, int]]:
        time.sleep(4 if second == 20 else 0)
        return [("event", 1)]

    numbers = pipeline | beam.Impulse() | "Read" >> beam.ParDo(Poll(events, pause=0.1))
    _ = numbers | "Count" >> Count(10)


def scripted(pipeline: beam.Pipeline) -> None:
    stream = TestStream()
    for second in range(10, 90, 10):
        stream.advance_watermark_to(second)
    late = [window.TimestampedValue(("late", 1), 1)] * 9
    pairs = pipeline | stream.add_elements(late)
    _ = pairs | beam.WindowInto(window.FixedWindows(5)) | beam.CombinePerKey(sum)


def talkative(pipeline: beam.Pipeline) -> None:
    def speak(_: bytes) -> None:
        Metrics.counter("test", "large").inc(2**53 + 1)
        for number in range(40_000):
            logging.warning("line %d%s", number, " needle" * (number % 5000 == 0))

    _ = pipeline | beam.Impulse() | "Speak" >> beam.Map(speak)
