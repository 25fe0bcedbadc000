"""Measures four shapes of pipeline whose cost must not grow as they run."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import apache_beam as beam
import growth_pipelines as pipelines
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.runners.runner import PipelineState
from costs import CLOCK_TICK

from harness.server import Server, binary

FLAGS = [
    "--environment_type=LOOPBACK",
    "--sdk_location=container",
    "--experiments=pre_optimize=none",
    "--experiments=disable_logging_submission_environment",
]
SIDE_INPUT_TICKS = 200  # Enough for the kernel's clock to tell two runs apart.


class Cost(NamedTuple):
    """The server's: processor time for each output, and peak memory."""

    microseconds: float
    mib: float


def measure(
    build: Callable[..., beam.PCollection], count: int, *more: int, streaming: bool
) -> Cost:
    """One run on a fresh server. A stream's time counts from its first output."""
    progress = pipelines.progress = pipelines.Progress()
    with Server(binary()) as server:
        flags = [f"--job_endpoint={server.endpoint}", *FLAGS]
        options = PipelineOptions(flags, streaming=streaming)
        pipeline = beam.Pipeline(PortableRunner(), options)
        build(pipeline | beam.Impulse(), count, *more) | beam.Map(pipelines.report)
        before = server.cpu_seconds()
        job = pipeline.run()
        if streaming:
            while not progress.has_output.wait(0.1):
                if PipelineState.is_terminal(job.state):
                    break
            before = server.cpu_seconds()
            progress.is_measured.set()
        job.wait_until_finish()
        seconds = max(server.cpu_seconds() - before, CLOCK_TICK)
        if sorted(progress.outputs) != list(range(count)):
            sys.exit(f"{build.__name__} did not put out each of {count} values once.")
        return Cost(1e6 * seconds / count, server.memory_mib())


def compare(title: str, costs: dict[str, Cost]) -> None:
    print(title)
    for case, cost in costs.items():
        print(f"  {case:24}{cost.microseconds:10,.1f} µs{cost.mib:8.0f} MiB")
    first, last = costs.values()
    print(f"  {'ratio':24}{last.microseconds / first.microseconds:10.2f}x", flush=True)


def multimap(scaled: Callable[[int], int]) -> None:
    costs = {
        f"{ticks * pipelines.ROWS_PER_TICK:,} rows": measure(
            pipelines.growing_multimap, ticks, streaming=True
        )
        for ticks in (scaled(40), 8 * scaled(40))
    }
    compare("A triggered multimap side input, for each refresh", costs)


def side_windows(scaled: Callable[[int], int]) -> None:
    costs = {
        f"{old:,} old windows": measure(
            pipelines.windowed_side_input, scaled(SIDE_INPUT_TICKS), old, streaming=True
        )
        for old in (scaled(10_000), scaled(100_000))
    }
    compare("A windowed side input, for each new window", costs)


def merging(scaled: Callable[[int], int]) -> None:
    count = scaled(16_000)
    measure(pipelines.custom_merging, count, streaming=False)
    sent = sum(pipelines.progress.merge_requests)
    print("A custom merging window, on bounded input")
    print(f"  {sent:,} windows sent to the SDK for {count:,}")
    print(f"  {'ratio':24}{sent / count:10.2f}x", flush=True)


def timers(scaled: Callable[[int], int]) -> None:
    count = scaled(20_000)
    costs = {
        case: measure(pipelines.many_timers, count, keys, streaming=False)
        for case, keys in {"a key for each": count, "all on one key": 1}.items()
    }
    compare(f"{count:,} timers, for each timer", costs)


SHAPES = {shape.__name__: shape for shape in (multimap, side_windows, merging, timers)}


def run(shapes: list[str], scale: float) -> None:
    for shape in shapes:
        SHAPES[shape](lambda size: max(2, round(size * scale)))
