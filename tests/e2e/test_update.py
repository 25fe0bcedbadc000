"""Replacing a running job's code, with its state kept."""

import json
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import grpc
import pytest
from apache_beam import coders
from apache_beam.metrics import Metrics
from apache_beam.transforms import trigger, userstate, window
from apache_beam.transforms.timeutil import TimeDomain

from e2e.feeds import Feed
from e2e.following import committed, end_of, outcome
from e2e.notes import Notes, eventually

State, Timer = beam.DoFn.StateParam, beam.DoFn.TimerParam


def counter(version, state, timer):
    """A DoFn that emits (version, element, count), and its count at second 100."""
    alarm = userstate.TimerSpec(timer, TimeDomain.WATERMARK)

    class Count(beam.DoFn):
        def process(self, pair, _side, seen=State(state), end=Timer(alarm)):
            Metrics.counter("test", "counted").inc()
            seen.add(1)
            count = len(list(seen.read()))
            if count == 1:
                end.set(100)
            yield version, pair[1], count

        @userstate.on_timer(alarm)
        def ring(self, seen=State(state)):
            yield version, "total", len(list(seen.read()))

    return Count


@dataclass(frozen=True)
class Code:
    feed: Feed
    notes: Notes
    version: str = "old"
    source: str = "Read"
    composite: str = "Stats"
    step: str | None = "Count"
    group: str = "Group"
    key: Any = "k"
    state: Any = userstate.BagStateSpec("seen", coders.VarIntCoder())  # noqa: RUF009
    timer: str = "end"
    firing: Any = None
    side_input: bool = False
    dofn: Any = None

    def __call__(self, p):
        key = self.key
        keyed = beam.Map(lambda e: (key, e)).with_output_types(tuple[type(key), str])
        elements = self.feed.read(p, self.source)
        if self.step:
            dofn = self.dofn or counter(self.version, self.state, self.timer)
            side = beam.pvalue.AsList(p | beam.Impulse()) if self.side_input else None
            count = self.step >> beam.ParDo(dofn(), side)
            composite = beam.ptransform_fn(lambda pairs: pairs | count)
            counts = elements | "Key" >> keyed | self.composite >> composite()
            _ = counts | "Note" >> beam.Map(self.notes.write)
        groups = self.notes.beside("groups")
        _ = (
            elements
            | "Pair" >> beam.Map(lambda e: (0, e)).with_output_types(tuple[int, str])
            | beam.WindowInto(
                window.FixedWindows(1000),
                trigger=self.firing,
                accumulation_mode=trigger.AccumulationMode.DISCARDING,
            )
            | self.group >> beam.GroupByKey()
            | "Join" >> beam.MapTuple(lambda _, es: groups.write("".join(sorted(es))))
        )


@pytest.fixture
def code(notes):
    return Code(Feed(notes.beside("feed")), notes)


@pytest.fixture
def name(request):
    return f"--job_name={request.node.name}"


@pytest.fixture
def old(client, code, name):
    """A job that has counted `a` and `b`."""
    job = client.submit(code, name)
    code.feed.add("ab")
    assert eventually(lambda: committed(job, "counted") == 2)
    yield job
    if job.state() == "RUNNING":
        job.cancel()


def finish(job, code):
    """What the job counts from here on."""
    code.feed.add("c")
    code.feed.close()
    assert outcome(job) == "DONE"
    assert code.notes.read()[:2] == [("old", "a", 1), ("old", "b", 2)]
    assert code.notes.beside("groups").read() == ["abc"]
    return code.notes.read()[2:]


def mapping(names):
    return f"--transform_name_mapping={json.dumps(names)}"


def refusal(client, build, *flags):
    with pytest.raises(grpc.RpcError) as error:
        client.submit(build, "--update", *flags)
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return error.value.details()


def test_counts_timers_groups_and_metrics_go_on(client, old, code, name):
    new = client.submit(replace(code, version="new"), name, "--update")
    assert new.id != old.id
    assert end_of(old) == "UPDATED"
    assert finish(new, code) == [("new", "c", 3), ("new", "total", 3)]
    assert committed(new, "counted") == 3


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({"step": "Tally"}, {"Stats/Count": "Stats/Tally"}),
        (
            {"composite": "Sums", "source": "Tail", "group": "Gather"},
            {"Stats": "Sums", "Read": "Tail", "Group": "Gather"},
        ),
    ],
    ids=["step", "composite_source_and_grouping"],
)
def test_renamed_steps_keep_their_state(client, old, code, name, changes, names):
    renamed = replace(code, version="new", **changes)
    new = client.submit(renamed, name, "--update", mapping(names))
    assert end_of(old) == "UPDATED"
    assert finish(new, code) == [("new", "c", 3), ("new", "total", 3)]


def test_a_step_that_is_mapped_to_nothing_is_dropped(client, old, code, name):
    flags = [name, "--update", mapping({"Stats/Count": ""})]
    new = client.submit(replace(code, step=None), *flags)
    assert end_of(old) == "UPDATED"
    assert finish(new, code) == []


def test_a_step_may_gain_a_timer_family_and_a_state(client, old, code, name):
    end = userstate.TimerSpec("end", TimeDomain.WATERMARK)
    early = userstate.TimerSpec("early", TimeDomain.WATERMARK)
    last = userstate.ReadModifyWriteStateSpec("last", coders.StrUtf8Coder())

    class Richer(beam.DoFn):
        def process(
            self, pair, _side, latest=State(last), _=Timer(end), alarm=Timer(early)
        ):
            latest.write(pair[1])
            alarm.set(50)

        @userstate.on_timer(early)
        def ring_early(self, latest=State(last)):
            yield "early", latest.read()

        @userstate.on_timer(end)
        def ring(self, seen=State(code.state)):
            yield "end", len(list(seen.read()))

    new = client.submit(replace(code, dofn=Richer), name, "--update")
    assert end_of(old) == "UPDATED"
    assert finish(new, code) == [("early", "c"), ("end", 2)]


def test_incompatible_changes_are_refused_and_the_old_job_runs_on(
    client, old, code, name
):
    text = userstate.BagStateSpec("seen", coders.StrUtf8Coder())
    another_kind = userstate.SetStateSpec("seen", coders.VarIntCoder())
    early = trigger.AfterWatermark(early=trigger.AfterCount(2))
    for changes, words in [
        ({"step": None}, ["Stats/Count"]),
        ({"source": "Tail"}, ["Read"]),
        ({"group": "Gather"}, ["Group"]),
        ({"key": 7}, ["Stats/Count", "coder"]),
        ({"state": text}, ["Stats/Count", "seen", "coder"]),
        ({"state": another_kind}, ["Stats/Count", "seen"]),
        ({"timer": "other"}, ["Stats/Count", "timer", "end"]),
        ({"firing": early}, ["Group", "trigger"]),
        ({"side_input": True}, ["Stats/Count", "side input"]),
    ]:
        reason = refusal(client, replace(code, version="new", **changes), name)
        assert all(word in reason for word in words), (changes, reason)
    assert "Nowhere" in refusal(client, code, name, mapping({"Nowhere": "Read"}))
    assert "Nowhere" in refusal(client, code, name, mapping({"Read": "Nowhere"}))
    assert "nobody" in refusal(client, code, "--job_name=nobody")
    assert finish(old, code) == [("old", "c", 3), ("old", "total", 3)]


def test_a_name_that_two_jobs_have_is_refused(client, old, code, name, gate):
    twin = client.submit(gate.pipeline, name)
    gate.await_arrival()
    assert name.partition("=")[2] in refusal(client, code, name)
    assert old.state() == twin.state() == "RUNNING"


def test_the_check_of_coders_can_be_waived(client, old, code, name):
    class SameBytes(coders.Coder):
        def encode(self, number):
            return bytes([number])

        def decode(self, encoded):
            return encoded[0]

        def _create_impl(self):
            return coders.VarIntCoder().get_impl()

    state = userstate.BagStateSpec("seen", SameBytes())
    changed = replace(code, version="new", state=state)
    assert "coder" in refusal(client, changed, name)
    new = client.submit(changed, name, "--update", "--fresnel_no_coder_check")
    assert end_of(old) == "UPDATED"
    assert finish(new, code) == [("new", "c", 3), ("new", "total", 3)]
