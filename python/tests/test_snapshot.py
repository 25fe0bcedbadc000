"""A snapshot holds what modules had before the job ran, or knows that it does not."""

import io
import pickle
import tracemalloc
import types
import weakref

import numpy
import pandas  # type: ignore[import-untyped]
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from fresnel_runner.workers.modules.guard import Guard
from fresnel_runner.workers.modules.pickling import Copier, Loader, digest
from fresnel_runner.workers.modules.snapshot import Snapshot

CODE = """
TABLE = {key: [] for key in range(50_000)}
OTHER = {key: [] for key in range(50_000)}
SMALL = []

def helper():
    return TABLE

def step():
    return helper()

class Step:
    def process(self):
        return helper()

CALLS = []

class Saving:
    def __init__(self):
        self.items = []
    def __getstate__(self):
        CALLS.append("__getstate__")
        return {"items": list(self.items)}

class Lazy:
    __slots__ = ("items", "connection")
    def __init__(self):
        self.items = []
    def __getattr__(self, name):
        CALLS.append(name)
        raise AttributeError(name)

class Ordered(list):
    items = property(lambda self: self)
    def __iter__(self):
        CALLS.append("__iter__")
        return super().__iter__()
"""
LARGE = 9_000_000
"""So many floats are more than a snapshot copies."""


@pytest.fixture
def module():
    made = types.ModuleType("made")
    exec(CODE, vars(made))
    return made


def test_every_global_is_kept_as_it_was_when_the_job_began(module):
    vars(module).update({f"buffer{n}": [] for n in range(20_000)})
    snapshot = Snapshot({"made": module})
    module.buffer19999.append("an element")
    assert snapshot.container(module.buffer19999) == []


def test_a_buffer_is_kept_however_deep_and_in_a_cycle(module):
    buffer = module.DEEP = []
    for _ in range(12_000):
        module.DEEP = [module.DEEP]
    module.DEEP.append(module.DEEP)
    snapshot = Snapshot({"made": module}, lambda: ["DEEP"], is_sparing=True)
    buffer.append("an element")
    assert snapshot.container(buffer) == []


@pytest.mark.parametrize("name", ["TABLE", "step", "Step"])
def test_only_the_large_data_that_the_job_names_is_copied(module, name):
    snapshot = Snapshot({"made": module}, lambda: [name], is_sparing=True)
    buffers = (module.TABLE[7], module.SMALL, module.OTHER[7])
    for buffer in buffers:
        buffer.append("an element")
    assert list(map(snapshot.container, buffers)) == [[], [], ["an element"]]
    assert [id(buffer) in snapshot.missed() for buffer in buffers] == [
        False,
        False,
        True,
    ]


def test_a_snapshot_does_not_change_how_an_object_pickles(module):
    module.ERROR = ValueError()
    Snapshot({"made": module})
    assert pickle.dumps(module.ERROR) == pickle.dumps(ValueError())


def test_the_pipeline_is_not_read_for_the_sake_of_small_modules(module):
    del module.TABLE, module.OTHER
    snapshot = Snapshot(
        {"made": module}, lambda: pytest.fail("It was read."), is_sparing=True
    )
    assert not snapshot.missed()


def sent(snapshot, value):
    """What a worker would be given for `value`."""
    file, guard = io.BytesIO(), Guard(snapshot)
    Copier(file, snapshot, guard, (), {}, (), {}, {}, {}).dump(value)
    guard.confirm()
    return Loader(io.BytesIO(file.getvalue()), []).load()


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_copies_of_buffers_are_bounded_in_all(module):
    del module.TABLE, module.OTHER
    base = numpy.zeros(LARGE)
    slices = [base[start : start + LARGE // 3] for start in range(10)]
    views = [sliding_window_view(base, 100), numpy.broadcast_to(base, (100, LARGE))]
    module.DATA = [base, slices, views, bytearray(8 * LARGE)]
    assert peak_bytes(lambda: Snapshot({"made": module}, lambda: ["DATA"])) < 65 << 20


@pytest.mark.parametrize(
    "wrap",
    [
        lambda base: base,
        lambda base: base[:9:2],
        lambda base: base.view("datetime64[s]"),
        lambda base: sliding_window_view(base, 1),
        lambda base: pandas.DataFrame(base, copy=False),
    ],
)
def test_an_uncopied_array_is_sent_only_while_it_is_unchanged(module, wrap):
    del module.TABLE, module.OTHER
    base = numpy.zeros(LARGE)
    module.DATA = wrap(base)
    snapshot = Snapshot({"made": module}, lambda: ["DATA"])
    assert numpy.array_equal(sent(snapshot, module.DATA), module.DATA)
    base[0] = 1
    with pytest.raises(pickle.PicklingError, match="has changed"):
        sent(snapshot, module.DATA)


def test_a_change_while_an_array_is_pickled_is_found(module):
    module.TABLE = numpy.zeros(LARGE)
    guard = Guard(Snapshot({"made": module}, lambda: ["Step"]))
    guard.admit(module.TABLE)
    module.TABLE[0] = 1
    with pytest.raises(pickle.PicklingError, match="has changed"):
        guard.confirm()


def test_an_array_that_is_unnamed_or_mapped_is_missed_unless_read_only(
    module, tmp_path
):
    module.UNNAMED, module.CONSTANT = numpy.zeros(LARGE), numpy.zeros(LARGE)
    module.CONSTANT.flags.writeable = False
    module.MAPPED = numpy.asarray(numpy.memmap(tmp_path / "a", mode="w+", shape=9))
    module.READ = numpy.memmap(tmp_path / "a", mode="r")
    missed = Snapshot({"made": module}, lambda: ["MAPPED"]).missed()
    assert missed.keys() == {id(module.UNNAMED), id(module.MAPPED)}


def test_a_noted_array_compares_equal_to_the_one_that_an_import_makes(module):
    base = numpy.arange(12).reshape(3, 4)
    module.DATA = [base, base.T, base[:, ::2], base.astype(object), base.astype("T")]
    hashes = [
        digest(module.DATA, snapshot, (), {}).hash
        for snapshot in (Snapshot({"made": module}), Snapshot({}))
    ]
    assert hashes[0] == hashes[1] != b""


@pytest.mark.parametrize("kind", ["Saving", "Lazy", "Ordered"])
def test_no_hook_runs_and_a_change_behind_one_is_found(module, kind):
    module.VALUE = vars(module)[kind]()
    snapshot = Snapshot({"made": module})
    Guard(snapshot).admit(module.VALUE)
    module.VALUE.items.append("an element")
    with pytest.raises(pickle.PicklingError, match="has changed"):
        Guard(snapshot).admit(module.VALUE)
    assert module.CALLS == []


def test_to_find_what_was_missed_copies_nothing_and_runs_no_hook(module):
    value = module.Saving()
    module.TABLE, module.OTHER = [value, numpy.zeros(LARGE), *[0] * 200_000], None
    snapshot = Snapshot({"made": module}, is_sparing=True)
    assert peak_bytes(snapshot.missed) < LARGE
    assert {id(value), id(module.TABLE[1])} <= snapshot.missed().keys()
    assert module.CALLS == []


def test_what_a_library_holds_is_noted_and_kept_alive_only_up_to_a_bound(module):
    session = module.SESSION = type("Session", (), {"__module__": "library"})()
    vars(session).update(pending=[], loaded=[module.Step(), *[0] * 2_000_000])
    snapshot = Snapshot({"made": module})
    vars(session)["pending"].append("an element")
    assert snapshot.container(vars(session)["pending"]) == []
    assert id(vars(session)["loaded"]) in snapshot.missed()
    row = weakref.ref(vars(session)["loaded"].pop(0))
    assert row() is None


def test_a_new_object_at_an_old_address_in_an_array_is_a_change(module):
    module.DATA = numpy.arange(4.0).astype(object)[::2]
    snapshot = Snapshot({"made": module})
    for _ in range(10):
        module.DATA[0] += 1
        assert snapshot.has_changed(module.DATA)
