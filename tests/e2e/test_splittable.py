"""Splittable DoFns: restrictions, checkpoints, watermarks and dynamic splits."""

import time
from itertools import pairwise

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.transforms import window

from e2e.notes import eventually
from e2e.sources import Poll


class CountUp(beam.DoFn, beam.RestrictionProvider):
    """Emits `visit(n, restriction's start)` for each n below its element."""

    def __init__(self, visit, part_size=10**9):
        self.visit = visit
        self.part_size = part_size

    def initial_restriction(self, count):
        return OffsetRange(0, count)

    def split(self, _, restriction):
        return restriction.split(self.part_size)

    def create_tracker(self, restriction):
        return OffsetRestrictionTracker(restriction)

    def restriction_size(self, _, restriction):
        return restriction.size()

    def process(self, _, tracker=beam.DoFn.RestrictionParam(), offsets=(0,)):
        position = start = tracker.current_restriction().start
        while tracker.try_claim(position):
            yield self.visit(position + sum(offsets), start)
            position += 1


def test_a_bounded_restriction_is_split_and_read_once(client):
    def build(p):
        count_up = CountUp(lambda n, start: (n, start), part_size=10)
        return p | beam.Create([30, 0]) | beam.ParDo(count_up)

    numbers, starts = zip(*client.outputs(build), strict=True)
    assert list(numbers) == list(range(30))
    assert {0, 10, 20} <= set(starts)


def test_a_splittable_dofn_reads_a_side_input(client):
    def build(p):
        offsets = beam.pvalue.AsList(p | "Offsets" >> beam.Create([100, 200]))
        count_up = beam.ParDo(CountUp(lambda n, _: n, part_size=2), offsets=offsets)
        return p | beam.Create([4]) | count_up

    assert client.outputs(build) == [300, 301, 302, 303]


def test_the_rest_of_a_straggling_restriction_goes_to_another_bundle(client, notes):
    def visit(n, _):
        if n == 0:
            return n, eventually(notes.read)
        notes.write(n)
        return n, True

    outputs = client.outputs(
        lambda p: p | beam.Create([100]) | beam.ParDo(CountUp(visit))
    )
    assert outputs == [(n, True) for n in range(100)]


def test_checkpoints_lose_and_repeat_nothing(client):
    def build(p):
        source = Poll(lambda n: [n], until=lambda n: n == 20, pause=0)
        return p | beam.Impulse() | beam.ParDo(source) | beam.Reshuffle()

    assert client.outputs(build, "--streaming") == list(range(20))


def test_a_resume_delay_is_waited_out(client):
    def build(p):
        source = Poll(lambda _: [time.time()], until=lambda n: n == 3, pause=0.5)
        return p | beam.Impulse() | beam.ParDo(source)

    times = client.outputs(build, "--streaming")
    # The SDK counts the delay from a little before the bundle ends.
    assert [later - at > 0.4 for at, later in pairwise(times)] == [True, True]


def closing_windows(source, notes):
    return lambda p: (
        p
        | beam.Impulse()
        | beam.ParDo(source)
        | beam.WindowInto(window.FixedWindows(3))
        | beam.GroupBy(lambda _: "all")
        | beam.MapTuple(lambda _, values: notes.write(sorted(values)))
    )


def test_the_watermark_estimate_closes_windows_while_the_source_runs(client, notes):
    source = Poll(lambda n: [n], until=lambda _: len(notes.read()) >= 2)
    assert client.submit(closing_windows(source, notes), "--streaming").wait() == "DONE"
    assert sorted(notes.read())[:2] == [[0, 1, 2], [3, 4, 5]]


def test_a_source_that_never_yields_is_checkpointed_by_the_runner(client, pool, notes):
    def tick(n):
        time.sleep(0.01)
        return [n]

    source = Poll(tick, until=lambda _: notes.read(), pause=None)
    job = client.submit(closing_windows(source, notes), "--streaming", *pool.flags)
    notes.await_count()
    assert job.wait() == "DONE"
    ticks = [n for group in sorted(notes.read()) for n in group]
    assert ticks == list(range(len(ticks)))
    assert min(notes.read()) == [0, 1, 2]
