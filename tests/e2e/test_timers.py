"""Timers in event time and in processing time."""

import apache_beam as beam
import pytest
from apache_beam.coders import VarIntCoder
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import userstate, window
from apache_beam.transforms.deduplicate import Deduplicate
from apache_beam.transforms.periodicsequence import PeriodicImpulse
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.utils.timestamp import Timestamp

from e2e.following import await_message, committed, end_of
from e2e.sources import Poll

Timer = beam.DoFn.TimerParam


class Alarms(beam.DoFn):
    """Sets the timer `tag` for each element (tag, second), or clears it for None."""

    ALARM = userstate.TimerSpec("alarm", TimeDomain.WATERMARK)

    def process(self, pair, alarm=Timer(ALARM)):
        tag, second = pair[1]
        if second is None:
            alarm.clear(dynamic_timer_tag=tag)
        else:
            alarm.set(second, dynamic_timer_tag=tag)

    @userstate.on_timer(ALARM)
    def ring(self, tag=beam.DoFn.DynamicTimerTagParam, at=beam.DoFn.TimestampParam):
        yield tag, int(at)


def orders(*settings):
    stream = Stream().advance_watermark_to(0)
    for setting in settings:
        stream = stream.add_elements([setting])
    return stream


def rung(p, stream):
    settings = p | stream.advance_watermark_to_infinity()
    return settings | beam.Map(lambda setting: ("k", setting)) | beam.ParDo(Alarms())


def test_the_last_set_or_clear_of_a_tag_wins(client):
    stream = orders(("moved", 5), ("cleared", 6), ("kept", 7))
    stream = stream.add_elements([("moved", 20), ("cleared", None)])
    outputs = client.outputs(lambda p: rung(p, stream), "--streaming")
    assert outputs == [("kept", 7), ("moved", 20)]


def test_timers_fire_in_time_order_and_only_when_due(client, notes):
    stream = orders(("c", 30), ("b", 9), ("a", 3)).advance_watermark_to(10)
    stream = stream.add_elements([("c", 15)])

    def build(p):
        return rung(p, stream) | beam.Map(notes.write)

    assert client.submit(build, "--streaming").wait() == "DONE"
    assert notes.read() == [("a", 3), ("b", 9), ("c", 15)]


def test_a_timer_holds_the_watermark_so_its_output_is_not_late(client):
    stream = orders(("a", 3), ("b", 8), ("c", 12)).advance_watermark_to(100)

    def build(p):
        return (
            rung(p, stream)
            | beam.WindowInto(window.FixedWindows(10))
            | beam.GroupBy(lambda _: "all")
            | beam.MapTuple(lambda _, alarms: sorted(tag for tag, _ in alarms))
        )

    assert client.outputs(build, "--streaming") == [["a", "b"], ["c"]]


def test_a_timer_may_set_itself_again(client):
    class Countdown(beam.DoFn):
        TICK = userstate.TimerSpec("tick", TimeDomain.WATERMARK)

        def process(self, _, tick=Timer(TICK)):
            tick.set(1)

        @userstate.on_timer(TICK)
        def on_tick(self, at=beam.DoFn.TimestampParam, tick=Timer(TICK)):
            yield int(at)
            if at < 4:
                tick.set(at + 1)

    def build(p):
        return p | beam.Create([("k", 0)]) | beam.ParDo(Countdown())

    assert client.outputs(build) == [1, 2, 3, 4]


def test_a_timer_at_the_end_of_a_window_sees_all_of_its_state(client):
    class Flush(beam.DoFn):
        BAG = userstate.BagStateSpec("bag", VarIntCoder())
        END = userstate.TimerSpec("end", TimeDomain.WATERMARK)

        def process(
            self,
            pair,
            of=beam.DoFn.WindowParam,
            bag=beam.DoFn.StateParam(BAG),
            end=Timer(END),
        ):
            bag.add(pair[1])
            end.set(of.max_timestamp())

        @userstate.on_timer(END)
        def flush(self, key=beam.DoFn.KeyParam, bag=beam.DoFn.StateParam(BAG)):
            yield key, sorted(bag.read())

    def build(p):
        return (
            p
            | beam.Create([("a", 1), ("a", 9), ("a", 11), ("b", 3)])
            | beam.Map(lambda pair: window.TimestampedValue(pair, pair[1]))
            | beam.WindowInto(window.FixedWindows(10))
            | beam.ParDo(Flush())
        )

    assert client.outputs(build) == [("a", [1, 9]), ("a", [11]), ("b", [3])]


def test_a_processing_time_timer_fires_by_the_real_clock(client, notes):
    class Delay(beam.DoFn):
        DUE = userstate.ReadModifyWriteStateSpec("due", VarIntCoder())
        LATER = userstate.TimerSpec("later", TimeDomain.REAL_TIME)

        def process(self, _, due=beam.DoFn.StateParam(DUE), later=Timer(LATER)):
            at = Timestamp.now() + 0.3
            due.write(at.micros // 1000)
            later.set(at)

        @userstate.on_timer(LATER)
        def fire(self, due=beam.DoFn.StateParam(DUE)):
            yield "early" if Timestamp.now().micros // 1000 < due.read() else "due"

    def build(p):
        source = Poll(lambda n: [] if n else [("k", n)], until=lambda _: notes.read())
        pairs = (
            p | beam.Impulse() | beam.ParDo(source).with_output_types(tuple[str, int])
        )
        return pairs | beam.ParDo(Delay()) | beam.Map(notes.write)

    job = client.submit(build, "--streaming")
    assert notes.await_count() == ["due"]
    assert job.wait() == "DONE"


class Throttle(beam.DoFn):
    """Lets one element out at each firing, and never stops setting its timer."""

    QUEUE = userstate.BagStateSpec("queue", VarIntCoder())
    NEXT = userstate.TimerSpec("next", TimeDomain.REAL_TIME)

    def __init__(self, first_delay, delay):
        self.first_delay, self.delay = first_delay, delay

    def process(self, pair, queue=beam.DoFn.StateParam(QUEUE), timer=Timer(NEXT)):
        queue.add(pair[1])
        timer.set(Timestamp.now() + self.first_delay)

    @userstate.on_timer(NEXT)
    def release(self, queue=beam.DoFn.StateParam(QUEUE), timer=Timer(NEXT)):
        first, *rest = sorted(queue.read())
        queue.clear()
        for number in rest:
            queue.add(number)
        timer.set(Timestamp.now() + self.delay)
        yield first


def keyed(numbers):
    pairs = beam.Map(lambda n: window.TimestampedValue(("k", n), n))
    return numbers | pairs.with_output_types(tuple[str, int])


@pytest.mark.parametrize("windows", [window.GlobalWindows(), window.FixedWindows(10)])
def test_a_throttle_empties_its_queue_after_the_end_of_input(client, notes, windows):
    def build(p):
        pairs = keyed(p | beam.Create([1, 2, 3])) | beam.WindowInto(windows)
        released = pairs | "Throttle" >> beam.ParDo(Throttle(3600, 0.05))
        groups = released | "All" >> beam.WindowInto(window.GlobalWindows())
        _ = groups | beam.combiners.ToList() | beam.Map(sorted) | beam.Map(notes.write)

    job = client.submit(build)
    assert job.wait() == "DONE"
    assert notes.read() == [[1, 2, 3]]
    assert committed(job, "dropped_timers") == 1


def test_a_buffer_is_flushed_when_its_window_expires_in_mid_stream(client, notes):
    def build(p):
        source = Poll(lambda n: [n], until=lambda _: len(notes.read()) >= 2)
        pairs = keyed(p | beam.Impulse() | beam.ParDo(source))
        pairs |= beam.WindowInto(window.FixedWindows(1))
        _ = pairs | beam.ParDo(Throttle(3600, 3600)) | beam.Map(notes.write)

    assert client.submit(build, "--streaming").wait() == "DONE"
    assert {0, 1} <= set(notes.read())


def test_bounded_input_does_not_wait_for_a_distant_timer(client):
    def build(p):
        letters = p | beam.Create(list("aab"))
        return letters | Deduplicate(processing_time_duration=3600)

    assert client.outputs(build) == ["a", "b"]


def test_a_job_that_waits_for_a_timer_says_which(client):
    def build(p):
        _ = keyed(p | beam.Create([1, 2])) | "Slow" >> beam.ParDo(Throttle(3600, 3600))

    job = client.submit(build)
    importance, text = await_message(job, "timer 'next'")
    job.cancel()
    assert importance == "WARNING"
    assert "'Slow'" in text


@pytest.mark.parametrize("seconds", [0.05, 3600])
def test_a_drain_ends_despite_a_heartbeat(client, notes, seconds):
    class Heartbeat(beam.DoFn):
        BEAT = userstate.TimerSpec("beat", TimeDomain.REAL_TIME)

        def process(self, _, beat=Timer(BEAT)):
            self.ring(beat)

        @userstate.on_timer(BEAT)
        def ring(self, beat=Timer(BEAT)):
            beat.set(Timestamp.now() + seconds)
            notes.write("beat")

    def build(p):
        ticks = p | PeriodicImpulse(fire_interval=0.1) | beam.Map(lambda _: 0)
        _ = keyed(ticks) | beam.ParDo(Heartbeat())

    job = client.submit(build, "--streaming")
    notes.await_count()
    job.drain()
    assert end_of(job) == "DRAINED"


@pytest.mark.parametrize("needs_its_state", [False, True])
def test_one_of_many_timers_on_a_key_can_clear_the_next(client, needs_its_state):
    """By then the key's timers share a bundle."""

    class Numbered(beam.DoFn):
        EACH = userstate.TimerSpec("each", TimeDomain.WATERMARK)
        CLEARED = userstate.BagStateSpec("cleared", beam.coders.VarIntCoder())

        def process(self, _, each=Timer(EACH)):
            for number in range(200):
                each.set(Timestamp(number), dynamic_timer_tag=str(number))

        @userstate.on_timer(EACH)
        def ring(
            self,
            tag=beam.DoFn.DynamicTimerTagParam,
            each=Timer(EACH),
            cleared=beam.DoFn.StateParam(CLEARED),
        ):
            assert not needs_its_state or int(tag) not in cleared.read()
            if tag == "150":
                each.clear(dynamic_timer_tag="151")
                cleared.add(151)
            yield int(tag)

    def build(p):
        numbers = keyed(p | beam.Create([0])) | beam.ParDo(Numbered())
        # Only what is committed gets past this.
        return numbers | beam.Reshuffle()

    assert client.outputs(build) == [n for n in range(200) if n != 151]
