"""What a triggered side input's later rows do to its earlier ones."""

import apache_beam as beam
import pytest
from apache_beam import pvalue
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import trigger, userstate, window
from apache_beam.transforms.trigger import AccumulationMode

from e2e.sources import Poll

MODES = [AccumulationMode.ACCUMULATING, AccumulationMode.DISCARDING]


def on_each(mode):
    each = trigger.Repeatedly(trigger.AfterCount(1))
    return beam.WindowInto(window.GlobalWindows(), each, mode)


def read_after(client, updates, make_side, *flags, read=sorted):
    """What one main element finds, once each update has had its turn."""
    stream = Stream(output_tags={"side", "main"})
    for at, update in enumerate(updates):
        stream = stream.add_elements([update], tag="side", event_timestamp=at)
    stream = stream.add_elements([0], tag="main", event_timestamp=len(updates))

    def build(p):
        events = p | stream
        pairs = events["side"] | beam.Map(tuple).with_output_types(tuple[str, int])
        return events["main"] | beam.Map(lambda _, side: read(side), make_side(pairs))

    # Strict mode runs some bundles twice.
    found, *again = client.outputs(build, "--streaming", *flags)
    assert all(each == found for each in again)
    return found


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("switch", ["", "fresnel_no_fusion", "fresnel_no_lifting"])
def test_a_keys_pane_replaces_only_its_own_row(client, mode, switch):
    updates = [("a", 1), ("b", 1), ("a", 2), ("b", 2), ("c", 1), ("a", 3)]

    def table(pairs):
        return pvalue.AsList(pairs | on_each(mode) | beam.CombinePerKey(max))

    found = read_after(client, updates, table, f"--experiments={switch}")
    assert found == [("a", 3), ("b", 2), ("c", 1)]


@pytest.mark.parametrize("switch", ["", "fresnel_no_fusion", "fresnel_strict=3"])
def test_rows_that_steps_have_made_of_a_pane_go_with_it(client, switch):
    """They have no key, several come of one pane, and a pane may come to none."""
    updates = [("a", 2), ("b", 3), ("c", 2), ("a", 1), ("c", -2)]

    def rows(pairs):
        sums = pairs | on_each(AccumulationMode.ACCUMULATING) | beam.CombinePerKey(sum)
        numbers = sums | beam.FlatMapTuple(lambda _, total: range(total))
        return pvalue.AsList(numbers | beam.Reshuffle() | beam.Map(abs))

    found = read_after(client, updates, rows, f"--experiments={switch}")
    assert found == [0, 0, 1, 1, 2, 2]


def test_a_multimap_under_other_keys_follows_the_groupings_keys(client):
    def by_parity(pairs):
        sums = pairs | on_each(AccumulationMode.ACCUMULATING) | beam.CombinePerKey(sum)
        swap = beam.MapTuple(lambda key, total: (total % 2, key))
        return pvalue.AsMultiMap(sums | swap.with_output_types(tuple[int, str]))

    def read(side):
        return [sorted(side[0]), sorted(side[1])]

    updates = [("a", 1), ("b", 1), ("c", 2), ("a", 1)]
    assert read_after(client, updates, by_parity, read=read) == [["a", "c"], ["b"]]


def test_two_groupings_do_not_replace_each_others_rows(client):
    def both(pairs):
        pairs |= on_each(AccumulationMode.ACCUMULATING)
        ends = [pairs | f.__name__ >> beam.CombinePerKey(f) for f in (min, max)]
        return pvalue.AsList(ends | beam.Flatten())

    found = read_after(client, [("a", 5), ("a", 9), ("a", 2)], both)
    assert found == [("a", 2), ("a", 9)]


@pytest.mark.parametrize(("mode", "expected"), zip(MODES, [3, 2], strict=True))
def test_a_late_pane_replaces_a_singleton(client, mode, expected):
    stream = (
        Stream(output_tags={"side", "main"})
        .add_elements([1], tag="side", event_timestamp=1)
        .advance_watermark_to(11, tag="side")
        .add_elements([2], tag="side", event_timestamp=2)
        .add_elements([0], tag="main", event_timestamp=3)
    )

    def build(p):
        events, windows = p | stream, window.FixedWindows(10)
        late = trigger.AfterWatermark(late=trigger.AfterCount(1))
        side = events["side"] | beam.WindowInto(windows, late, mode, None, 100)
        total = pvalue.AsSingleton(side | beam.CombineGlobally(sum).without_defaults())
        main = events["main"] | "Main" >> beam.WindowInto(windows)
        return main | beam.Map(lambda _, total: total, total)

    assert client.outputs(build, "--streaming") == [expected]


@pytest.mark.parametrize("is_grouped", [True, False])
def test_a_table_that_is_being_refreshed_never_lacks_a_row(client, notes, is_grouped):
    def rows(tick):
        return [(key, tick) for key in range(2000)]

    def look(_, table, __=beam.DoFn.WindowParam):
        notes.write((len(table), max(table.values())))

    def has_seen_refreshes(_):
        return len({tick for _, tick in notes.read()}) >= 4

    def build(p):
        source = Poll(lambda n: [n], until=has_seen_refreshes)
        ticks = p | beam.Impulse() | beam.ParDo(source)
        table = ticks | beam.Filter(lambda n: n % 5 == 0) | beam.FlatMap(rows)
        table = table | beam.Reshuffle() | on_each(AccumulationMode.DISCARDING)
        table |= beam.CombinePerKey(max) if is_grouped else beam.Map(tuple)
        _ = ticks | beam.Map(look, pvalue.AsDict(table))

    assert client.submit(build, "--streaming").wait() == "DONE"
    assert {size for size, _ in notes.read()} == {2000}


class Counted(beam.DoFn):
    SEEN = userstate.CombiningValueStateSpec("seen", sum)

    def process(self, pair, seen=beam.DoFn.StateParam(SEEN)):
        seen.add(1)
        yield pair


@pytest.mark.parametrize("switch", ["", "fresnel_strict=3"])
def test_a_pane_replaces_only_its_own_rows_after_a_stateful_step(client, switch):
    def rows(pairs):
        latest = pairs | on_each(AccumulationMode.DISCARDING) | beam.CombinePerKey(max)
        counted = latest | beam.ParDo(Counted())
        return pvalue.AsList(counted | beam.FlatMapTuple(lambda key, n: [n, -n]))

    updates = [("a", 1), ("b", 2), ("a", 3)]
    assert read_after(client, updates, rows, f"--experiments={switch}") == [
        -3,
        -2,
        2,
        3,
    ]


def test_a_sessions_pane_replaces_those_of_the_sessions_that_merged_into_it(client):
    def table(pairs):
        each, mode = (
            trigger.Repeatedly(trigger.AfterCount(1)),
            AccumulationMode.ACCUMULATING,
        )
        sessions = pairs | "Sessions" >> beam.WindowInto(
            window.Sessions(10), each, mode
        )
        return pvalue.AsList(sessions | beam.CombinePerKey(sum) | on_each(mode))

    updates = [("a", 1), ("b", 1), ("a", 1), ("a", 1)]
    assert read_after(client, updates, table) == [("a", 3), ("b", 1)]


def test_a_discarding_pane_replaces_its_keys_other_windows_in_a_global_side_input(
    client,
):
    def table(pairs):
        mode = AccumulationMode.DISCARDING
        each = trigger.Repeatedly(trigger.AfterCount(1))
        fixed = pairs | "Fixed" >> beam.WindowInto(window.FixedWindows(1), each, mode)
        return pvalue.AsList(fixed | beam.CombinePerKey(sum) | on_each(mode))

    updates = [("a", 1), ("b", 1), ("a", 2)]
    assert read_after(client, updates, table) == [("a", 2), ("b", 1)]


def test_rows_of_no_grouping_add_up_in_an_accumulating_side_input(client):
    def rows(pairs):
        return pvalue.AsList(pairs | beam.Values() | on_each(MODES[0]))

    assert read_after(client, [("a", 5), ("a", 7)], rows) == [5, 7]


def test_a_later_panes_lone_value_replaces_the_earlier_after_a_stateful_step(client):
    def total(pairs):
        sums = pairs | on_each(AccumulationMode.ACCUMULATING) | beam.CombinePerKey(sum)
        return pvalue.AsList(sums | beam.ParDo(Counted()) | beam.Values())

    assert read_after(client, [("a", 5), ("a", 2)], total) == [7]
