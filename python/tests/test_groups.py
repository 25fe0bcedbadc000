"""A group behaves the same at any size, and takes little memory if only iterated."""

import bisect
import copy
import dataclasses
import heapq
import json
import operator
import pickle
import random
import tracemalloc
from collections.abc import MutableSequence

import apache_beam as beam
import numpy
import pandas
import pyarrow
import pytest
from apache_beam.coders import FastPrimitivesCoder
from apache_beam.testing.util import assert_that, equal_to

from fresnel_runner.harness import list_functions
from fresnel_runner.harness.group_pages import GroupPages
from fresnel_runner.harness.groups import ListGroup
from harness.server import Server, binary
from pipelines import Record, pipeline, recorded

# More than half of the server's budget, so that it goes in pages.
COUNT, VALUE_BYTES = 400, 100_000
CODER = FastPrimitivesCoder().get_impl()


def paged(values):
    pages = [CODER.encode_nested(value) for value in values]

    def fetch(at):
        following = int(at or 0) + 1
        return pages[following - 1], b"%d" % following * (following < len(pages))

    list_functions.extend_to_groups()
    return ListGroup(GroupPages(fetch), CODER)


@dataclasses.dataclass
class Box:
    values: list


def extend_an_alias(values):
    first = second = [0]
    second += values
    return first


def matched(values):
    match values:
        case [first, *_, last]:
            return first, last


def grow_while_iterating(values):
    return [n > 2 and values.append(0) for n in values]


USES = {
    "len": lambda g: (len(g), bool(g), sum(g) / len(g)),
    "index": lambda g: (g[0], g[-1], g[1:], g[::-1], g.index(1), g.count(1), 2 in g),
    "compare": lambda g: (g == [3, 1, 2], [3, 1, 2] == g, g != [3], g == (3, 1, 2)),  # noqa: SIM300
    "order": lambda g: (g < [4], [4] < g, g <= g, sorted(g), list(reversed(g))),  # noqa: SIM300
    "add": lambda g: (g + g, operator.add([0], g), operator.add(g, [0]), 2 * g),
    "alias": extend_an_alias,
    "change": lambda g: (g.sort(reverse=True), g.pop(), g.extend(g), g.insert(0, 7)),
    "add_in_place": lambda g: operator.iadd(g, [4]) is g,
    "grow": grow_while_iterating,
    "class": lambda g: (isinstance(g, list), isinstance(g, MutableSequence)),
    "match": matched,
    "text": lambda g: (str(g), f"{g}", repr([g])),
    "json": lambda g: (json.dumps({"k": g}, default=str), json.dumps(g, indent=1)),
    "pickle": lambda g: (pickle.loads(pickle.dumps(g)), type(copy.deepcopy(g))),
    "asdict": lambda g: dataclasses.asdict(Box(g)),
    "heapq": lambda g: (heapq.heapify(g), heapq.heappush(g, 0), heapq.heappop(g)),
    "bisect": lambda g: bisect.insort(g, 2),
    "random": lambda g: (random.Random(1).sample(g, 2), random.Random(1).shuffle(g)),
    "bytes": bytes,
    "numpy": lambda g: (numpy.array(g).tolist(), numpy.median(g)),
    "pandas": lambda g: (pandas.Series(g).tolist(), pandas.DataFrame({"n": g}).shape),
    "pyarrow": lambda g: pyarrow.array(g).to_pylist(),
}


@pytest.mark.parametrize("use", USES)
def test_a_paged_group_does_what_a_list_does(use):
    group, plain = paged([3, 1, 2]), [3, 1, 2]
    assert USES[use](group) == USES[use](plain)
    assert list(group) == plain


@pytest.mark.parametrize("rows", [[{"n": 1}] * 2, [(1, "a")] * 2, [[1, "a"]] * 2])
def test_a_paged_group_of_rows_makes_a_data_frame(rows):
    assert pandas.DataFrame(paged(rows)).equals(pandas.DataFrame(rows))


@pytest.mark.parametrize("read", [lambda g: [*iter(g)], lambda g: g[:]])
def test_a_change_to_a_value_lasts(read):
    def change(rows):
        for row in rows:
            if row["n"] % 3 == 0:
                row["third"] = True
        held = min(rows, key=lambda row: abs(row["n"] - 10))
        assert sum(1 for _ in rows) == 100
        held["held"] = True
        return read(rows)

    rows = [{"n": n} for n in range(100)]
    assert change(paged(rows)) == change(rows)


@pytest.fixture(scope="module")
def small_server():
    with Server(binary(), flags=["--memory_budget=64MiB"]) as server:
        yield f"--job_endpoint={server.endpoint}"


def pairs(p, make=lambda n: str(n % 10) * VALUE_BYTES):
    return (
        p
        | beam.Impulse()
        | beam.FlatMap(lambda _: (("k", make(n)) for n in range(COUNT)))
    )


def test_a_large_group_is_a_list_to_its_step_and_to_later_ones(small_server):
    def describe(key, values):
        size = len(json.dumps(values)) // VALUE_BYTES
        return isinstance(values, list), len(values), len(values[-1]), size

    def is_paged(key, values):
        return type(values) is not list

    expected = equal_to([(True, COUNT, VALUE_BYTES, COUNT)])
    with pipeline(small_server) as p:
        rows = pairs(p)
        group = rows | beam.GroupByKey()
        assert_that(group | beam.MapTuple(is_paged), equal_to([True]), "Paged")
        passed = group | beam.Map(lambda pair: pair)
        joined = [rows] | beam.CoGroupByKey() | beam.MapTuple(lambda k, v: (k, v[0]))
        later = passed | beam.Reshuffle()
        for name, each in {"Step": passed, "Stage": later, "Join": joined}.items():
            assert_that(each | name >> beam.MapTuple(describe), expected, f"Is{name}")


@pytest.mark.parametrize("guard", [{"timeout": 60}, {"use_subprocess": True}], ids=str)
def test_a_large_group_does_not_end_among_the_dead_letters(small_server, guard):
    with pipeline(small_server) as p:
        count = beam.MapTuple(lambda _, values: (len(values), sum(1 for _ in values)))
        good, _ = pairs(p) | beam.GroupByKey() | count.with_exception_handling(**guard)
        assert_that(good, equal_to([(COUNT, COUNT)]))


@pytest.mark.parametrize(
    "wrap", [bytes, lambda n: {"row": bytes(n)}], ids=["atom", "dict"]
)
def test_a_large_group_that_is_only_iterated_is_never_all_in_memory(
    small_server, wrap, tmp_path
):
    def measure(_, values):
        tracemalloc.start()
        try:
            count = len(values) + sum(1 for _ in values)
            return count, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # `tracemalloc` would also count what it takes to start another worker.
    with pipeline(small_server, "--direct_num_workers=1") as p:
        group = pairs(p, lambda _: wrap(VALUE_BYTES)) | beam.GroupByKey()
        _ = group | beam.MapTuple(measure) | beam.ParDo(Record(tmp_path))
    [(count, peak)] = recorded(tmp_path)
    assert count == 2 * COUNT
    assert peak < COUNT * VALUE_BYTES / 3


kept = []


def keep(_, values):
    kept.append(values)


def test_a_large_group_can_be_read_after_its_bundle(small_server):
    with pipeline(small_server, "--direct_num_workers=1") as p:
        _ = pairs(p) | beam.GroupByKey() | beam.MapTuple(keep)
    assert sum(map(len, kept.pop())) == COUNT * VALUE_BYTES


def test_a_failure_shows_the_start_of_a_large_group(small_server):
    with pytest.raises(ZeroDivisionError, match=r"Element: \('k', \['\d"):  # noqa: SIM117
        with pipeline(small_server) as p:
            _ = pairs(p) | beam.GroupByKey() | beam.Map(lambda _: 1 / 0)


def test_in_strict_mode_a_group_can_only_be_iterated(small_server):
    def offers(_, values):
        names = [name for name in ("__len__", "__getitem__") if hasattr(values, name)]
        return names, isinstance(values, list), [sum(1 for _ in values) for _ in "ab"]

    with pipeline(small_server, "--fresnel_strict=1", "--direct_num_workers=1") as p:
        found = pairs(p) | beam.GroupByKey() | beam.MapTuple(offers)
        assert_that(found, equal_to([([], False, [COUNT, COUNT])]))
