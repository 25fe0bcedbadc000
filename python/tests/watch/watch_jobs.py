"""Runs Watch pipelines with workers in this process, where tests can look into them."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.window import TimestampedValue

from fresnel_runner.watch import PollResult

PATIENCE_SECONDS = 30
"""How long a wait lasts before it counts as a hang. No passing test waits it out."""

Build = Callable[[beam.Pipeline], beam.PCollection]

# Pipelines get copies of their functions' closures, but not of a module's globals.
POLLS: defaultdict[Any, int] = defaultdict(int)
QUEUED: defaultdict[Any, deque[PollResult[Any]]] = defaultdict(deque)
_OUTPUTS: list[Any] = []
_ARRIVAL = threading.Condition()


def reset() -> None:
    POLLS.clear()
    QUEUED.clear()
    _OUTPUTS.clear()


def next_round(element: Any) -> int:
    POLLS[element] += 1
    return POLLS[element] - 1


def record(element: Any) -> None:
    with _ARRIVAL:
        _OUTPUTS.append(element)
        _ARRIVAL.notify_all()


def recorded() -> list[Any]:
    return sorted(_OUTPUTS)


def await_recorded(count: int) -> list[Any]:
    with _ARRIVAL:
        if not _ARRIVAL.wait_for(lambda: len(_OUTPUTS) >= count, PATIENCE_SECONDS):
            raise TimeoutError(f"expected {count} outputs, and have {_OUTPUTS}")
        return recorded()


def at(*seconds: float) -> list[TimestampedValue]:
    """Outputs that are their own timestamps."""
    return [TimestampedValue(second, second) for second in seconds]


def scripted(*results: PollResult[Any]) -> Callable[[Any], PollResult[Any]]:
    """A poll function that gives every input these results in turn, then the last."""
    return lambda element: results[min(next_round(element), len(results) - 1)]


def next_queued(element: Any) -> PollResult[Any]:
    """A poll function that gives each result in `QUEUED` once, and else nothing."""
    queue = QUEUED[element]
    return queue.popleft() if queue else PollResult.incomplete([])


def with_micros(pairs: beam.PCollection) -> beam.PCollection:
    return pairs | beam.Map(lambda pair, t=beam.DoFn.TimestampParam: (*pair, t.micros))


@dataclass
class Outcome:
    outputs: list[Any]
    result: Any

    def metrics(self, kind: str, name: str) -> list[Any]:
        wanted = MetricsFilter().with_namespace("fresnel.watch").with_name(name)
        return [found.result for found in self.result.metrics().query(wanted)[kind]]

    def counter(self, name: str) -> int:
        return sum(self.metrics("counters", name))


@dataclass(frozen=True)
class Runner:
    flags: Sequence[str]

    def start(self, build: Build, *flags: str) -> Any:
        pipeline = beam.Pipeline(options=PipelineOptions([*self.flags, *flags]))
        _ = build(pipeline) | "Record" >> beam.Map(record)
        return pipeline.run()

    def run(self, build: Build, *flags: str) -> Outcome:
        result = self.start(build, *flags)
        result.wait_until_finish()
        return Outcome(recorded(), result)

    def watch(self, watch: beam.PTransform, inputs: Sequence[Any] = ("a",)) -> Outcome:
        return self.run(lambda p: p | beam.Create(inputs) | watch)
