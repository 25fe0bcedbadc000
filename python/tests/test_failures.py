"""A failure is one short exception: the step, the element and the user's traceback."""

import json
import os
import urllib.request

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import userstate, window

from fresnel_runner import JobError
from pipelines import pipeline, spread
from programs import started


def failure_of(transform, elements=(1, 0, 2)):
    with pytest.raises(JobError) as caught, pipeline() as p:
        _ = p | beam.Create(elements) | "Guilty" >> transform
    return str(caught.value)


def invert(number):
    return 1 / number


def test_a_script_prints_one_short_traceback():
    with started("bad_record.py") as script:
        _, errors = script.communicate()
    errors = errors[errors.index("Traceback") :]
    assert script.returncode == 1
    assert "fresnel_runner.JobError: Step 'Parse' failed: ValueError" in errors
    assert "Element: 'b,two'" in errors
    assert errors.count("invalid literal") == 1
    assert errors.count('return int(line.split(",")[1])') == 1
    assert errors.count("Traceback") == 1
    report, _, commands = errors.partition("\nTo debug it")
    assert len(report.splitlines()) <= 16, errors
    assert len(commands.splitlines()) == 3


def test_the_element_is_the_failing_steps_own_input():
    text = failure_of(beam.Map(lambda n: n - 2) | "Invert" >> beam.Map(invert), [3, 2])
    assert "Step 'Guilty/Invert' failed: ZeroDivisionError: division by zero" in text
    assert "\nElement: 0\n" in text
    assert "apache_beam" not in text


def test_the_first_step_after_a_grouping_has_its_element_and_window():
    text = failure_of(
        beam.Map(lambda n: window.TimestampedValue(("k", n), 12))
        | beam.WindowInto(window.FixedWindows(10))
        | beam.GroupByKey()
        | beam.MapTuple(lambda _, values: invert(min(values))),
        [0],
    )
    assert "Element: ('k', [0]) at " in text
    assert "in [10.0, 20.0)" in text


def test_a_failure_in_a_worker_process_reads_the_same_and_is_on_the_dashboard(tmp_path):
    here = os.getpid()
    p = pipeline("--direct_num_workers=2")
    _ = (
        spread(p, tmp_path)
        | beam.Map(lambda _: int(os.getpid() == here))
        | "Invert" >> beam.Map(invert)
    )
    result = p.run()
    with pytest.raises(JobError, match=r"(?s)'Invert' failed.*Element: 0.*1 / number"):
        result.wait_until_finish()
    host = result.dashboard_url.split("/")[2]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{host}/api/jobs/{result.job_id}") as reply:
        assert "Element: 0" in json.load(reply)["error"]["cause"]


def test_the_exception_keeps_its_type_and_its_cause():
    class Odd(Exception):
        def __init__(self, *, code):
            super().__init__(code)

    def wrap(number):
        try:
            invert(number)
        except ZeroDivisionError as error:
            raise Odd(code=7) from error

    text = failure_of(beam.Map(wrap))
    assert "Odd: 7 [while running 'Guilty']" in text
    assert "ZeroDivisionError" in text
    assert "RuntimeError" not in text


def test_a_failure_in_setup_names_no_element():
    class Unready(beam.DoFn):
        def setup(self):
            raise ConnectionError("no database")

        def process(self, element):
            yield element

    text = failure_of(beam.ParDo(Unready()))
    assert "Step 'Guilty' failed: ConnectionError: no database" in text
    assert "Element" not in text


def test_a_teardown_that_fails_too_does_not_hide_the_cause():
    class Doomed(beam.DoFn):
        def process(self, element):
            yield invert(element)

        def teardown(self):
            raise OSError("teardown")

    assert "failed: ZeroDivisionError" in failure_of(beam.ParDo(Doomed()))


def test_a_failure_in_a_timer_names_its_key():
    class Alarm(beam.DoFn):
        TIMER = userstate.TimerSpec("timer", userstate.TimeDomain.WATERMARK)

        def process(self, _, timer=beam.DoFn.TimerParam(TIMER)):
            timer.set(1)

        @userstate.on_timer(TIMER)
        def ring(self):
            raise ValueError("rang")

    assert "Timer's key: 'k'" in failure_of(beam.ParDo(Alarm()), [("k", 1)])


def test_a_failure_in_a_source_shows_where_in_beam_it_was(tmp_path):
    (tmp_path / "bad.txt").write_bytes(b"fine\n\xff\n")
    with pytest.raises(JobError) as caught, pipeline() as p:
        _ = p | "Lines" >> beam.io.ReadFromText(str(tmp_path / "bad.txt"))
    text = str(caught.value)
    assert "UnicodeDecodeError" in text
    assert "Lines" in text
    assert "The stage's input: " in text
    assert len(text.splitlines()) <= 16, text


class Unprintable:
    def __repr__(self):
        raise NotImplementedError


@pytest.mark.parametrize("make", [lambda _: "x" * 10_000_000, lambda _: Unprintable()])
def test_an_awkward_element_and_message_still_give_a_short_report(make):
    def reject(element):
        raise ValueError(
            os.fsdecode(b"\xff") + str(isinstance(element, str) and element)
        )

    text = failure_of(beam.Map(make) | beam.Map(reject))
    assert "ValueError" in text
    assert "Element: " in text
    assert len(text) < 12_000


def test_sys_exit_fails_the_job_and_not_the_program():
    def leave(_):
        raise SystemExit("enough")

    assert "SystemExit: enough" in failure_of(beam.Map(leave))


def test_a_failed_assertion_is_raised_and_not_logged(caplog, capfd):
    with pytest.raises(JobError, match="Failed assert"), pipeline() as p:
        assert_that(p | beam.Create([1]), equal_to([2]))
    assert caplog.text == ""
    assert capfd.readouterr().err == ""
