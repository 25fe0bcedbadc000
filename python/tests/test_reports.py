"""What the package's workers tell the dashboard: stacks, logs and late elements."""

import collections
import logging
import os
import sys
import threading
import time

import apache_beam as beam
import pytest
from apache_beam.testing import test_stream
from apache_beam.transforms import window

from fresnel_runner import JobError, json_api
from fresnel_runner.reporting.clock import clock
from pipelines import pipeline, spread, until
from programs import started


def get(result, part="", **query):
    return json_api.get(result.dashboard_url, part, **query)


def stacks(result):
    """Each stack's milliseconds. It is the step, and then each function and line."""
    profile = get(result, "/profile")
    frames = [(f["name"], f.get("line")) for f in profile["shared"]["frames"]]
    (only,) = profile["profiles"]
    assert (only["type"], only["unit"]) == ("sampled", "milliseconds")
    assert only["endValue"] == pytest.approx(sum(only["weights"]))
    named = (tuple(frames[index] for index in stack) for stack in only["samples"])
    return collections.Counter(dict(zip(named, only["weights"], strict=True)))


def crunch(n):
    quick = abs(n)
    # Shorter than Python's switch interval, and longer than a busy system's delays.
    slow = sum(range(150_000))
    return quick + slow


def outer(n):
    # This gives up the interpreter's lock, where a simple sampler would always land.
    os.stat(".")
    return crunch(n)


@pytest.mark.parametrize("flags", [[], ["--fresnel_no_compiling"]], ids=["on", "off"])
def test_the_profile_finds_the_slow_line_while_the_job_runs(flags, tmp_path):
    def numbers(_):
        while not (tmp_path / "enough").exists():
            yield from range(100)

    p = pipeline(*flags)
    _ = p | beam.Impulse() | beam.FlatMap(numbers) | "Work" >> beam.Map(outer)
    result = p.run()
    until(lambda: stacks(result).total() > 2000)
    (tmp_path / "enough").touch()
    result.wait_until_finish()
    ((slowest, _),) = stacks(result).most_common(1)
    lines = [function.__code__.co_firstlineno for function in (outer, crunch)]
    assert slowest == (
        ("Work", None),
        ("outer", lines[0] + 3),
        ("crunch", lines[1] + 3),
    )
    until(lambda: sys.getswitchinterval() == pytest.approx(0.005))


def test_a_call_that_keeps_the_interpreter_is_not_blamed_on_the_next_step():
    def add(n):
        return sum(range(n))

    p = pipeline("--direct_num_workers=1")
    numbers = p | beam.Impulse() | beam.FlatMap(lambda _: [3_000_000] * 80)
    sums = numbers | "Add" >> beam.Map(add)
    _ = sums | "Rest" >> beam.Map(lambda _: time.sleep(0.006))
    result = p.run()
    result.wait_until_finish()
    ((slowest, _),) = stacks(result).most_common(1)
    assert slowest == (("Add", None), ("add", add.__code__.co_firstlineno + 1))


class Counted:
    uncounted_seconds = seconds = 0.0
    sdk_state = object

    def tick(self, frame, sdk_state, seconds):
        self.seconds += seconds

    def refresh(self):
        pass


def test_bundles_much_shorter_than_the_gap_between_looks_keep_their_time():
    bundle, inside, around = Counted(), 0.0, 0.0
    while bundle.seconds < 0.2:
        before = time.perf_counter()
        with clock.sampling(bundle):
            began = time.perf_counter()
            time.sleep(0.002)
            inside += time.perf_counter() - began
        around += time.perf_counter() - before
        time.sleep(0.005)
    assert inside <= bundle.seconds + bundle.uncounted_seconds <= around


def test_a_look_that_is_held_up_does_not_hold_up_bundles():
    is_looking, may_go_on = threading.Event(), threading.Event()

    class Stuck(Counted):
        def tick(self, *_):
            is_looking.set()
            may_go_on.wait()

    try:
        with clock.sampling(Stuck()):
            is_looking.wait()
        with clock.sampling(later := Counted()):
            pass
    finally:
        may_go_on.set()
    assert later.seconds == 0 < later.uncounted_seconds


def test_a_slow_operator_counts_for_its_own_step_and_not_the_next(tmp_path):
    haystack = list(range(20_000))

    def numbers(_):
        while not (tmp_path / "enough").exists():
            yield from range(-1000, 0)

    p = pipeline()
    found = p | beam.Impulse() | beam.FlatMap(numbers)
    found |= "Search" >> beam.Map(lambda n: n in haystack)
    _ = found | "Next" >> beam.Map(lambda is_there: not is_there)
    result = p.run()
    until(lambda: stacks(result).total() > 1000)
    (tmp_path / "enough").touch()
    result.wait_until_finish()
    ((slowest, _),) = stacks(result).most_common(1)
    assert slowest[0] == ("Search", None)


def test_sampling_a_step_that_makes_garbage_does_not_freeze_the_process(tmp_path):
    with started("litters.py", tmp_path / "enough") as script:
        assert script.communicate()[0] == "DONE True\n"


def test_logs_of_every_process_are_on_the_page_and_are_printed_once(tmp_path, caplog):
    def speak(n):
        logging.debug("too quiet")
        logging.warning("fog at %d in %d", n, os.getpid())

    p = pipeline("--direct_num_workers=2")
    _ = spread(p, tmp_path) | "Speak" >> beam.Map(speak)
    result = p.run()
    result.wait_until_finish()
    logging.warning("fog in the script")
    reply = get(result, "/logs", filter="fog")
    assert reply["matched"] == 2000 == caplog.text.count("fog at")
    assert {(log["step"], log["level"]) for log in reply["logs"]} == {("Speak", "warn")}
    assert get(result, "/logs", filter="quiet")["matched"] == 0


def test_a_hung_step_is_named_and_its_log_is_not_held_up(tmp_path):
    def hang(n):
        logging.warning("about to wait")
        while not (tmp_path / "enough").exists():
            time.sleep(0.01)

    p = pipeline()
    _ = p | beam.Create([1, 2]) | beam.Map(abs) | "Hang" >> beam.Map(hang)
    result = p.run()
    words = "Hang has held the watermark"
    until(lambda: any(words in stage["why"] for stage in get(result)["stages"]))
    until(lambda: get(result, "/logs", filter="about")["logs"])
    (tmp_path / "enough").touch()
    result.wait_until_finish()


def test_late_elements_of_a_lifted_combiner_are_counted_one_by_one():
    late = [window.TimestampedValue((n % 2, 1), 5) for n in range(9)]
    timely = [window.TimestampedValue((0, 1), 105)] * 3
    stream = test_stream.TestStream().advance_watermark_to(100)
    p = pipeline("--streaming")
    pairs = p | stream.add_elements(late + timely)
    _ = (
        pairs
        | beam.WindowInto(window.FixedWindows(10))
        | "Sum" >> beam.CombinePerKey(sum)
    )
    result = p.run()
    result.wait_until_finish()
    (stage,) = (s for s in get(result)["stages"] if s["kind"] == "grouping")
    assert (stage["dropped_late"], stage["dropped_late_at_least"]) == (9, False)
    accumulators = get(result, f"/stages/{stage['id']}")["samples"]
    assert {sample["pane"] for sample in accumulators} == {None}
    (total,) = result.head("Sum")
    assert (total.value, total.pane, total.pane_index) == ("(0, 3)", "on time", 0)


def test_a_failure_has_its_element():
    p = pipeline()
    _ = p | beam.Create(["b,two"]) | beam.Map(int)
    result = p.run()
    with pytest.raises(JobError):
        result.wait_until_finish()
    assert get(result)["error"]["element"] == "'b,two'"
