"""User state: its kinds, its scope, and when a stateful step gets its input."""

import apache_beam as beam
import grpc
import pytest
from apache_beam.coders import BytesCoder, VarIntCoder
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import userstate, window
from apache_beam.utils.timestamp import Timestamp

from e2e.sources import Poll

State = beam.DoFn.StateParam


class Tally(beam.DoFn):
    SEEN = userstate.ReadModifyWriteStateSpec("seen", VarIntCoder())

    def process(self, pair, seen=State(SEEN)):
        seen.write((seen.read() or 0) + 1)
        yield pair[0], seen.read()


def one_by_one(p, values):
    """The values under one key, in order, each in a bundle of its own."""
    stream = Stream()
    for second, value in enumerate(values):
        stream = stream.advance_watermark_to(second).add_elements([("k", value)])
    return (
        p | stream.advance_watermark_to_infinity() | beam.MapTuple(lambda k, v: (k, v))
    )


@pytest.mark.parametrize("cache_mb", [0, 16])
def test_every_kind_of_state_outlives_its_bundle_until_cleared(client, cache_mb):
    class Remember(beam.DoFn):
        LAST = userstate.ReadModifyWriteStateSpec("last", VarIntCoder())
        BAG = userstate.BagStateSpec("bag", VarIntCoder())
        SET = userstate.SetStateSpec("set", VarIntCoder())
        SUM = userstate.CombiningValueStateSpec("sum", sum)

        def process(
            self,
            pair,
            last=State(LAST),
            bag=State(BAG),
            distinct=State(SET),
            total=State(SUM),
        ):
            step, n = pair[1]
            before = last.read(), sorted(bag.read()), sorted(distinct.read())
            yield step, *before, total.read()
            last.write(n)
            for cell in (bag, distinct, total):
                cell.add(n)
            if n == 0:
                for cell in (last, bag, distinct, total):
                    cell.clear()

    def build(p):
        return one_by_one(p, enumerate([5, 5, 2, 0, 9])) | beam.ParDo(Remember())

    flags = ["--streaming", f"--max_cache_memory_usage_mb={cache_mb}"]
    assert client.outputs(build, *flags) == [
        (0, None, [], [], 0),
        (1, 5, [5], [5], 5),
        (2, 5, [5, 5], [5], 10),
        (3, 2, [2, 5, 5], [2, 5], 12),
        (4, None, [], [], 0),
    ]


def test_an_ordered_list_is_read_and_cleared_by_range(client):
    class Timeline(beam.DoFn):
        EVENTS = userstate.OrderedListStateSpec("events", VarIntCoder())

        def process(self, pair, events=State(EVENTS)):
            match pair[1]:
                case "read":
                    found = events.read_range(Timestamp(2), Timestamp(9))
                    yield [value for _, value in found]
                case "clear":
                    events.clear_range(Timestamp(3), Timestamp(7))
                case n:
                    events.add((Timestamp(n), n))

    def build(p):
        steps = [7, 1, 9, 3, 2, "read", "clear", "read"]
        return one_by_one(p, steps) | beam.ParDo(Timeline())

    assert client.outputs(build, "--streaming") == [[2, 3, 7], [2, 7]]


def test_a_bag_of_many_pages_is_read_whole(client):
    class Hoard(beam.DoFn):
        BLOBS = userstate.BagStateSpec("blobs", BytesCoder())

        def process(self, pair, blobs=State(BLOBS)):
            yield sum(map(len, blobs.read()))
            for _ in range(pair[1]):
                blobs.add(b"x" * 10_000)

    def build(p):
        return one_by_one(p, [600, 600, 0]) | beam.ParDo(Hoard())

    assert client.outputs(build, "--streaming") == [0, 6_000_000, 12_000_000]


def test_state_is_kept_apart_by_key_and_window(client):
    def build(p):
        return (
            p
            | beam.Create([("a", 1), ("a", 2), ("a", 11), ("b", 3)])
            | beam.Map(lambda pair: window.TimestampedValue(pair, pair[1]))
            | beam.WindowInto(window.FixedWindows(10))
            | beam.ParDo(Tally())
        )

    assert client.outputs(build) == [("a", 1), ("a", 1), ("a", 2), ("b", 1)]


def test_a_key_is_in_one_bundle_at_a_time(client):
    def build(p):
        pairs = p | beam.Create(range(1000)) | beam.Map(lambda n: (n % 10, n))
        return pairs | beam.ParDo(Tally())

    expected = [(key, count) for key in range(10) for count in range(1, 101)]
    assert client.outputs(build) == expected


def test_a_stateful_dofn_reads_straight_from_a_test_stream(client):
    """The runner must find the keys in elements that no worker has encoded for it."""
    stream = Stream().add_elements([("k", 1), ("k", 2)]).advance_watermark_to(5)
    stream = stream.add_elements([("k", 3)]).advance_watermark_to_infinity()
    outputs = client.outputs(lambda p: p | stream | beam.ParDo(Tally()), "--streaming")
    assert outputs == [("k", 1), ("k", 2), ("k", 3)]


def test_data_flows_while_the_watermark_stands_still(client, notes):
    def build(p):
        source = Poll(
            lambda n: [("k", n)] if n == 3 else [],
            until=lambda _: notes.read(),
            moves_watermark=False,
        )
        found = (
            p | beam.Impulse() | beam.ParDo(source).with_output_types(tuple[str, int])
        )
        return found | beam.ParDo(Tally()) | beam.Map(notes.write)

    job = client.submit(build, "--streaming")
    assert notes.await_count() == [("k", 1)]
    assert job.wait() == "DONE"


def test_group_into_batches(client):
    def build(p):
        pairs = p | beam.Create([("k", n) for n in range(7)])
        batches = pairs | beam.GroupIntoBatches(3)
        return batches | beam.MapTuple(lambda _, batch: list(batch))

    batches = client.outputs(build)
    assert sorted(map(len, batches)) == [1, 3, 3]
    assert sorted(n for batch in batches for n in batch) == list(range(7))


def test_state_straight_after_sessions_is_refused_and_after_their_grouping_is_not(
    client,
):
    class Count(beam.DoFn):
        SEEN = userstate.CombiningValueStateSpec("seen", sum)

        def process(self, _, seen=beam.DoFn.StateParam(SEEN)):
            seen.add(1)
            yield seen.read()

    def sessions(p):
        pairs = p | beam.Create([("k", 1), ("k", 2)])
        return pairs | beam.WindowInto(beam.window.Sessions(10))

    def tally(pairs):
        return pairs | "Tally" >> beam.ParDo(Count())

    with pytest.raises(grpc.RpcError, match=r"Tally.*does not merge state"):
        client.submit(lambda p: tally(sessions(p)))
    assert client.outputs(lambda p: tally(sessions(p) | beam.GroupByKey())) == [1]
