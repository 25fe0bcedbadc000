"""Failed bundles and lost workers are tried again, if the job asks for it."""

import os

import apache_beam as beam
from apache_beam.coders import VarIntCoder
from apache_beam.metrics import Metrics
from apache_beam.transforms import userstate
from apache_beam.transforms.timeutil import TimeDomain

from e2e.following import committed
from e2e.workers import BOOT, process_flags, script

COUNT = 20


class Flaky(beam.DoFn):
    """Calls `fail` the first `times` that it has 13, after all its work on it."""

    HELD = userstate.BagStateSpec("held", VarIntCoder())
    END = userstate.TimerSpec("end", TimeDomain.WATERMARK)

    def __init__(self, tries, times, fail):
        self.tries, self.times, self.fail = tries, times, fail

    def process(
        self, pair, held=beam.DoFn.StateParam(HELD), end=beam.DoFn.TimerParam(END)
    ):
        Metrics.counter("test", "seen").inc()
        # Reading puts the bag in the worker's cache, which a failure must not leave.
        assert pair[1] not in list(held.read())
        held.add(pair[1])
        end.set(1)
        yield "each", pair[1]
        if pair[1] == 13:
            self.tries.write(os.getpid())
            if len(self.tries.read()) <= self.times:
                self.fail()

    @userstate.on_timer(END)
    def release(self, held=beam.DoFn.StateParam(HELD)):
        return [("held", number) for number in held.read()]


def stumble():
    raise ValueError("unlucky")


def run(client, notes, times, *flags, fail=stumble):
    def build(p):
        pairs = p | beam.Create([(n % 2, n) for n in range(COUNT)])
        outputs = pairs | beam.ParDo(Flaky(notes.beside("tries"), times, fail))
        groups = outputs | beam.GroupByKey()
        return groups | beam.MapTuple(lambda k, ns: notes.write((k, sorted(ns))))

    job = client.submit(build, "--max_cache_memory_usage_mb=10", *flags)
    return job, job.wait(), notes.beside("tries").read()


def assert_nothing_is_doubled(job, notes):
    assert sorted(notes.read()) == [(k, list(range(COUNT))) for k in ("each", "held")]
    (seen,) = job.metrics("counters", "seen")
    assert (seen.attempted, committed(job, "seen")) == (COUNT, COUNT)


def test_a_retried_bundle_doubles_no_output_state_or_metric(client, notes):
    job, end, tries = run(client, notes, 2, "--fresnel_retries=2")
    assert (end, len(tries)) == ("DONE", 3)
    assert_nothing_is_doubled(job, notes)


def test_nothing_is_retried_by_default(client, notes):
    _, end, tries = run(client, notes, 1)
    assert "unlucky" in end
    assert len(tries) == 1


def test_the_job_fails_when_its_retries_are_used_up(client, notes):
    _, end, tries = run(client, notes, 100, "--experiments=fresnel_retries=2")
    assert "unlucky" in end
    assert len(tries) == 3
    assert notes.read() == []


def test_a_worker_that_dies_is_replaced(client, notes, tmp_path):
    flags = [*process_flags(script(tmp_path / "boot", BOOT)), "--fresnel_retries=1"]
    job, end, pids = run(client, notes, 1, *flags, fail=lambda: os._exit(3))
    assert (end, len(set(pids))) == ("DONE", 2)
    assert_nothing_is_doubled(job, notes)
