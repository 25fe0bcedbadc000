"""What the script has set at run time holds for every element, in every process.

Each script in `scripts/carried/` runs several jobs, since an interpreter starts slowly.
"""

import json

import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from fresnel_runner.settings import Settings
from pipelines import noted_pids, recorded
from programs import started

UNASKED = min(2, Settings.read(PipelineOptions([]), None).workers)


def run(script, *arguments):
    """The script's process id, output and errors."""
    with started(f"carried/{script}.py", *arguments) as program:
        output, errors = program.communicate()
    assert program.returncode == 0, errors
    return program.pid, output, errors


def answer(folder, processes=2):
    """The one value that all of a job's elements came to."""
    assert len(noted_pids(folder)) == processes
    distinct = {json.dumps(value) for value in recorded(folder)}
    assert len(distinct) == 1, distinct
    return json.loads(distinct.pop())


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    run("set_modules", folder, UNASKED)
    return folder


def test_globals_that_are_rebound_changed_added_or_deleted(jobs):
    assert answer(jobs / "globals") == {
        "rebound": 100,
        "changed": {"limits": {"daily": 9}, "names": ["a", "b"]},
        "set": ["x", "y"],
        "in a tuple": [1, [2, 3]],
        "array": [0, 7, 0],
        "added": "new",
        "deleted": False,
        "copied before the change": 1,
        "in a closure": 5,
        "cached": 3,
        "made by the import": True,
    }


def test_attributes_of_classes_and_of_their_instances(jobs):
    assert answer(jobs / "classes") == {
        "class": 2,
        "nested": 3,
        "inherited": 2,
        "deleted": False,
        "beside a lock": "live",
        "slot": 4,
        "frozen": 6,
        "made later": [1, 2],
        "main": [8, 9],
    }


def test_functions_that_are_replaced_wrapped_or_registered(jobs):
    assert answer(jobs / "functions") == {
        "replaced": "patched",
        "wrapped": 201,
        "method": "patched",
        "static": "patched",
        "defaults": 7,
        "on live globals": 1,
        "partial": 9,
        "dispatched": "int",
        "plugins": ["plugin"],
    }


def test_what_is_one_object_here_is_one_there(jobs):
    assert answer(jobs / "identity") == [True] * 6


def test_what_the_import_makes_afresh_needs_no_copy(jobs):
    assert answer(jobs / "fresh") == [1, "a", 4, 2, "live", True]


def test_an_unseeded_generator_draws_other_numbers_in_each_process(jobs):
    assert len(set(recorded(jobs / "random"))) == 2000


def test_modules_however_they_are_found(jobs):
    assert answer(jobs / "found") == {
        "namespace package": 2,
        "by path": 3,
        "made by the script": 4,
        "installed from a folder": 5,
        "imported in the function": 6,
        "through a module that the script never imported": 100,
    }


def test_a_module_that_is_imported_by_a_computed_name(jobs):
    assert answer(jobs / "computed") == 7


def test_such_a_module_fails_the_job_if_it_cannot_be_copied(jobs):
    assert "locked.VALUE cannot be copied" in (jobs / "locked" / "error").read_text()


def test_a_later_job_sees_a_later_value(jobs):
    assert answer(jobs / "later") == 200


def test_what_the_first_worker_has_made_stays_there(jobs):
    assert answer(jobs / "lazy", UNASKED) == [True, 1]


def test_a_large_table_is_copied_only_if_it_differs(jobs):
    assert answer(jobs / "large") == {"kept": True, "changed": -1}


def test_a_module_that_the_job_does_not_use_is_not_imported_again(jobs):
    assert len(list(jobs.glob("*.imported"))) == 1


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    if UNASKED == 1:
        pytest.skip("With one core, a job adds no process unasked.")
    folder = tmp_path_factory.mktemp("buffers")
    run("fill_buffers", folder)
    return folder


@pytest.mark.parametrize(
    ("job", "count"), [("after a large job", 1), ("after a small job", 2)]
)
def test_no_buffer_is_copied_with_what_the_first_worker_wrote(filled, job, count):
    held = answer(filled / job)
    assert held == dict.fromkeys(held, count)


def test_an_unchanged_large_array_and_object_with_hooks_are_sent(filled):
    assert answer(filled / "no copy") == [1, [7]]


def test_a_snapshot_that_fails_keeps_the_job_here(filled):
    warning = (filled / "no snapshot" / "warning").read_text()
    assert "This job runs in one process only." in warning
    assert "MemoryError" in warning
    assert answer(filled / "no snapshot", processes=1) is True


def test_a_changed_table_that_was_not_noted_keeps_the_job_here(filled):
    warning = (filled / "unnamed" / "warning").read_text()
    assert " buffers.UNNAMED cannot be copied" in warning
    assert answer(filled / "unnamed", processes=1) is True


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refusals")
    return folder, run("set_unpicklable", folder)[0]


@pytest.mark.parametrize(
    ("job", "thing"),
    [
        ("lock", "config.HANDLE"),
        ("file", "config.HANDLE"),
        ("random", "config.HANDLE"),
        ("unloadable", "config.HANDLE"),
        ("nested", "config.TABLE['limits']['daily']"),
        ("class", "config.Rules.rate"),
        ("mock", "config.greet"),
        ("replaced", "stores.REPLACED"),
        ("filled", "clients.DATABASE"),
        ("setting", "numpy.seterrcall"),
    ],
)
def test_what_cannot_be_copied_is_named_and_keeps_the_job_here(refusals, job, thing):
    folder, pid = refusals
    warning = (folder / job / "warning").read_text()
    assert "This job runs in one process only." in warning
    assert f" {thing} cannot be copied" in warning
    assert noted_pids(folder / job) == {pid}
    assert answer(folder / job, processes=1) is True


def test_settings_of_the_standard_library_numpy_and_pandas(tmp_path):
    _, output, _ = run("set_settings", tmp_path)
    before, after = map(json.loads, output.splitlines())
    assert [name for name in before if before[name] == after[name]] == []
    assert answer(tmp_path / "settings") == after


def test_strict_mode_carries_nothing_and_runs_nothing_here(tmp_path):
    pid, output, _ = run("strict", tmp_path)
    assert pid not in noted_pids(tmp_path / "apart")
    assert answer(tmp_path / "apart") == [1, 131072, 28]
    assert noted_pids(tmp_path / "one worker") == {pid}
    assert answer(tmp_path / "one worker", processes=1) == [100, 10**7, 5]
    assert "strict mode runs user code in other processes only" in output
