"""A snapshot holds what modules had before the job ran, or knows that it does not."""

import pickle
import types

import pytest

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
"""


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
    snapshot = Snapshot({"made": module}, lambda: ["DEEP"])
    buffer.append("an element")
    assert snapshot.container(buffer) == []


@pytest.mark.parametrize("name", ["TABLE", "step", "Step"])
def test_only_the_large_data_that_the_job_names_is_copied(module, name):
    snapshot = Snapshot({"made": module}, lambda: [name])
    buffers = (module.TABLE[7], module.SMALL, module.OTHER[7])
    for buffer in buffers:
        buffer.append("an element")
    assert list(map(snapshot.container, buffers)) == [[], [], ["an element"]]
    assert [id(buffer) in snapshot.missed for buffer in buffers] == [False, False, True]


def test_a_snapshot_does_not_change_how_an_object_pickles(module):
    module.ERROR = ValueError()
    Snapshot({"made": module})
    assert pickle.dumps(module.ERROR) == pickle.dumps(ValueError())


def test_the_pipeline_is_not_read_for_the_sake_of_small_modules(module):
    del module.TABLE, module.OTHER
    snapshot = Snapshot({"made": module}, lambda: pytest.fail("It was read."))
    assert not snapshot.missed
