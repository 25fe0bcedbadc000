"""User state and side inputs read the same from the cache as from the runner."""

import apache_beam as beam
import pytest
from apache_beam.coders import PickleCoder, VarIntCoder
from apache_beam.testing.test_stream import TestStream as Script
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp

from fresnel_runner.harness.state_cache import StateCache
from fresnel_runner.harness.state_stream import StateStream
from pipelines import Record, pipeline, recorded, spread

NO_CACHE = "--experiments=state_cache_size=0"


class Remember(beam.DoFn):
    BAG = userstate.BagStateSpec("bag", VarIntCoder())
    SET = userstate.SetStateSpec("set", VarIntCoder())
    LIST = userstate.OrderedListStateSpec("list", VarIntCoder())
    FIRST = userstate.ReadModifyWriteStateSpec("first", PickleCoder())

    def process(
        self,
        pair,
        bag=beam.DoFn.StateParam(BAG),
        seen=beam.DoFn.StateParam(SET),
        ordered=beam.DoFn.StateParam(LIST),
        first=beam.DoFn.StateParam(FIRST),
    ):
        number = pair[1]
        if number == 3:
            bag.clear()
        bag.add(number)
        seen.add(number % 2)
        ordered.add((Timestamp(-number), number))
        if first.read() is None:
            first.write([number])
        else:
            # Never written back, so later bundles must not see it.
            first.read().append(number)
        in_order = [value for _, value in ordered.read()]
        yield list(bag.read()), sorted(seen.read()), in_order, first.read()[:2]


@pytest.mark.parametrize("flags", [[], [NO_CACHE]])
def test_state_carries_over_between_bundles(flags):
    script = Script(coder=VarIntCoder())
    for number in (1, 2, 3, 4):
        script.add_elements([number]).advance_watermark_to(number)
    with pipeline("--streaming", *flags) as p:
        pairs = p | script.with_output_types(int) | beam.Map(lambda n: ("k", n))
        expected = [
            ([1], [1], [1], [1]),
            ([1, 2], [0, 1], [2, 1], [1]),
            ([3], [0, 1], [3, 2, 1], [1]),
            ([3, 4], [0, 1], [4, 3, 2, 1], [1]),
        ]
        assert_that(pairs | beam.ParDo(Remember()), equal_to(expected))


def test_state_is_right_when_keys_move_between_processes(tmp_path):
    class Count(beam.DoFn):
        SEEN = userstate.CombiningValueStateSpec("seen", sum)

        def process(self, pair, seen=beam.DoFn.StateParam(SEEN)):
            seen.add(1)
            yield pair[0], seen.read()

    with pipeline("--direct_num_workers=2") as p:
        pairs = spread(p, tmp_path) | beam.Map(lambda n: (n % 10, n))
        expected = [(key, count + 1) for key in range(10) for count in range(200)]
        assert_that(pairs | beam.ParDo(Count()), equal_to(expected))


def test_a_timer_that_a_callback_clears_has_no_effect_outside_either(tmp_path):
    class Numbered(beam.DoFn):
        EACH = userstate.TimerSpec("each", beam.TimeDomain.WATERMARK)

        def process(self, _, each=beam.DoFn.TimerParam(EACH)):
            for number in range(60):
                each.set(Timestamp(number), dynamic_timer_tag=str(number))

        @userstate.on_timer(EACH)
        def ring(
            self, tag=beam.DoFn.DynamicTimerTagParam, each=beam.DoFn.TimerParam(EACH)
        ):
            if tag == "50":
                each.clear(dynamic_timer_tag="51")
            yield int(tag)

    with pipeline("--direct_num_workers=1") as p:
        rung = p | beam.Create([("k", 0)]) | beam.ParDo(Numbered())
        _ = rung | beam.ParDo(Record(tmp_path))
    assert recorded(tmp_path) == [n for n in range(60) if n != 51]


def test_timers_share_bundles_if_no_callback_takes_one(tmp_path):
    class Numbered(beam.DoFn):
        EACH = userstate.TimerSpec("each", beam.TimeDomain.WATERMARK)

        def start_bundle(self):
            self.place = 0

        def process(self, _, each=beam.DoFn.TimerParam(EACH)):
            for number in range(60):
                each.set(Timestamp(number), dynamic_timer_tag=str(number))

        @userstate.on_timer(EACH)
        def ring(self):
            self.place += 1
            yield self.place

    with pipeline("--direct_num_workers=1") as p:
        places = p | beam.Create([("k", 0)]) | beam.ParDo(Numbered())
        _ = places | beam.ParDo(Record(tmp_path))
    assert len(recorded(tmp_path)) == 60
    assert max(recorded(tmp_path)) > 1


def test_side_inputs_are_fetched_once_and_not_for_each_lookup(monkeypatch):
    requests, send = [], StateStream.send

    def count(stream, request):
        requests.append(request.state_key.WhichOneof("type"))
        return send(stream, request)

    monkeypatch.setattr(StateStream, "send", count)
    with pipeline("--direct_num_workers=1") as p:
        table = p | "Table" >> beam.Create([(f"k{n}", n) for n in range(500)])
        numbers = p | beam.Impulse() | beam.FlatMap(lambda _: range(1000))
        found = numbers | beam.Map(
            lambda n, by_key, rows: (
                list(by_key[f"k{n % 501}"]),
                next(iter(rows)) > (),
            ),
            beam.pvalue.AsMultiMap(table),
            beam.pvalue.AsIter(table),
        )
        expected = [([n % 501] * (n != 500), True) for n in range(1000)]
        assert_that(found, equal_to(expected))
    assert sorted(requests) == [
        "iterable_side_input",
        "multimap_keys_values_side_input",
    ]


def test_side_inputs_and_bundles_larger_than_a_page_or_the_cache_arrive_whole():
    with pipeline("--max_cache_memory_usage_mb=1") as p:
        rows = (
            p
            | beam.Create(range(300))
            | beam.Map(lambda n: (n, bytes(100_000)))
            | beam.Reshuffle()
        )
        sizes = (p | "Key" >> beam.Create([0, 299])) | beam.Map(
            lambda key, by_key, every: (len(*by_key[key]), sum(1 for _ in every)),
            beam.pvalue.AsMultiMap(rows),
            beam.pvalue.AsIter(rows),
        )
        assert_that(sizes, equal_to([(100_000, 300)] * 2))


def test_the_cache_drops_what_was_used_longest_ago():
    cache = StateCache(30_000)
    for key in "ab":
        cache.put(key, key, 10_000)
    cache.get("a")
    cache.put("c", "c", 10_000)
    cache.put("huge", "huge", 30_001)
    assert [cache.get(key) for key in ("a", "b", "c", "huge")] == ["a", None, "c", None]
