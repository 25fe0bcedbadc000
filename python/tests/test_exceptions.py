"""A failure is a `JobError` and the user's own exception, from any worker."""

import dataclasses
import errno
import json
import os
import pickle
import subprocess
import traceback
import urllib.error

import apache_beam as beam
import pytest

from fresnel_runner import JobError
from fresnel_runner.exceptions.joining import join
from fresnel_runner.exceptions.packing import pack, unpack
from pipelines import pipeline, spread
from programs import started


class Refused(Exception):
    def __init__(self, account, *, code):
        super().__init__(f"{account!r} was refused")
        self.account, self.code = account, code


class Slotted(LookupError):
    __slots__ = ("__hidden", "empty", "shown", "unset")

    def __init__(self):
        self.__hidden, self.shown, self.empty = 1, 2, None

    @property
    def hidden(self):
        return self.__hidden


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


class Particular(ValueError):
    def __new__(cls, first, second):
        return super().__new__(cls)

    def __init_subclass__(cls):
        raise TypeError("final")

    def __reduce__(self):
        raise TypeError("no pickles")

    def __bool__(self):
        return False


def caught(action):
    try:
        action()
    except Exception as error:
        return error


ERRORS = [
    (Exception("plain"), []),
    (RuntimeError("plain"), []),
    (NotImplementedError(), []),
    (JobError("of a job within the job"), []),
    (KeyError("key"), []),
    (Refused("ann", code=7), ["account", "code"]),
    (Slotted(), ["hidden", "shown", "empty"]),
    (Frozen(7), ["code"]),
    (Particular(1, 2), []),
    (FileNotFoundError(errno.ENOENT, "gone", "a"), ["errno", "strerror", "filename"]),
    (BlockingIOError(errno.EAGAIN, "later", 3), ["characters_written"]),
    (caught(b"a\xff".decode), ["encoding", "object", "start", "end", "reason"]),
    (caught(lambda: json.loads("[1,")), ["msg", "doc", "pos"]),
    (caught(lambda: compile("1 +", "sum", "eval")), ["filename", "lineno", "text"]),
    (ImportError("no", name="lens"), ["name", "msg"]),
    (MemoryError("full"), []),
    (subprocess.CalledProcessError(3, ["ls"], b"out"), ["returncode", "cmd", "stdout"]),
    (urllib.error.HTTPError("u", 404, "Not Found", {}, None), ["code", "reason"]),
]
ROUTES = {
    "thread": lambda error: join("report", error),
    "process": lambda error: join("report", unpack(pack(error))),
    "pickled": lambda error: pickle.loads(pickle.dumps(join("report", error))),
}


@pytest.fixture(params=ROUTES)
def arrive(request):
    return ROUTES[request.param]


@pytest.mark.parametrize(
    ("error", "names"), ERRORS, ids=[type(error).__name__ for error, _ in ERRORS]
)
def test_any_class_keeps_its_attributes_and_reads_as_the_report(arrive, error, names):
    arrived = arrive(error)
    assert isinstance(arrived, JobError)
    assert isinstance(arrived, type(error))
    for name in ["args", *names]:
        assert getattr(arrived, name) == getattr(error, name)
    assert not hasattr(arrived, "unset")
    assert str(arrived) == "report"
    assert "report" in "".join(traceback.format_exception(arrived))


def test_a_group_keeps_its_members_and_can_be_split(arrive):
    members = [Refused("ann", code=7), OSError(errno.EIO, "torn", "a")]
    try:
        raise arrive(ExceptionGroup("both", members))
    except* Refused as group:
        assert (group.message, group.exceptions[0].code) == ("both", 7)
    except* OSError as group:
        assert str(group.exceptions[0]) == str(members[1])


def test_causes_notes_and_cycles_arrive(arrive):
    error = ValueError("outer")
    error.__cause__ = Refused("ann", code=7)
    error.__cause__.effects = [error]
    error.add_note("noted")
    arrived = arrive(error)
    assert (arrived.__cause__.code, arrived.__notes__) == (7, ["noted"])
    assert arrived.__cause__.effects[0].args == ("outer",)


def test_frames_from_another_process_point_at_their_lines():
    error = caught(lambda: json.loads("["))
    sent, arrived = error.__traceback__, unpack(pack(error)).__traceback__
    assert traceback.extract_tb(arrived) == traceback.extract_tb(sent)


def test_a_class_that_cannot_be_subclassed_is_the_cause_of_its_base(arrive):
    class Final(type):
        def __init__(cls, name, bases, names):
            if any(isinstance(base, Final) for base in bases):
                raise TypeError("final")

    class Sealed(KeyError, metaclass=Final):
        pass

    arrived = arrive(Sealed("key"))
    assert isinstance(arrived, KeyError)
    assert isinstance(arrived, JobError)
    assert type(arrived.__cause__) is Sealed


@pytest.fixture(params=["thread", "process"])
def failure_of(request, tmp_path):
    """Gives what a job raises when `action` fails in that kind of worker."""
    here, in_thread = os.getpid(), request.param == "thread"

    def run(action, *flags):
        def act(_):
            if (os.getpid() == here) == in_thread:
                action()

        p = pipeline(f"--direct_num_workers={1 if in_thread else 2}", *flags)
        numbers = p | beam.Create([0]) if in_thread else spread(p, tmp_path)
        _ = numbers | "Guilty" >> beam.Map(act)
        with pytest.raises(JobError, match="Step 'Guilty' failed") as raised:
            p.run().wait_until_finish()
        return raised.value

    run.in_thread = in_thread
    return run


def test_a_job_raises_the_users_exception_with_its_frames_and_cause(failure_of):
    class Local(Refused):
        pass

    def refuse():
        try:
            int("two")
        except ValueError as cause:
            error = Local("ann", code=7)
            error.rows = (row for row in "ab")
            raise error from cause

    error = failure_of(refuse)
    assert isinstance(error, Local)
    assert (error.code, error.args) == (7, ("'ann' was refused",))
    assert type(error.__cause__) is ValueError
    *_, caller, last = traceback.extract_tb(error.__traceback__)
    assert (caller.name, last.name) == ("act", "refuse")
    assert last.line == "raise error from cause"
    assert traceback.extract_tb(error.__cause__.__traceback__)[0].line == 'int("two")'
    # A generator cannot be pickled.
    assert (next(error.rows) == "a") if failure_of.in_thread else "gene" in error.rows


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, StopIteration])
def test_an_exception_that_would_end_the_program_or_a_loop_is_only_a_job_error(kind):
    def leave(_):
        raise kind("enough")

    with pytest.raises(JobError, match="enough") as raised, pipeline() as p:
        _ = p | beam.Create([1]) | beam.Map(leave)
    assert not isinstance(raised.value, kind)


@pytest.mark.parametrize("kinds", [(KeyError, OSError), (OSError, OSError)])
def test_with_retries_it_is_the_exception_of_the_last_attempt(kinds, tmp_path):
    def fail(_):
        attempt = len(list(tmp_path.iterdir()))
        (tmp_path / str(attempt)).touch()
        error = kinds[attempt]("again")
        error.attempt = attempt
        raise error

    with pytest.raises(OSError) as raised, pipeline("--fresnel_retries=1") as p:
        _ = p | beam.Impulse() | beam.Map(fail)
    assert raised.value.attempt == 1


def test_a_retried_exception_is_not_blamed_for_a_workers_death(tmp_path):
    here, failed = os.getpid(), tmp_path / "failed"

    def fail(_):
        if os.getpid() != here:
            if failed.exists():
                os._exit(3)
            failed.touch()
            raise KeyError("once")

    with pytest.raises(JobError) as raised:  # noqa: SIM117
        with pipeline("--fresnel_retries=1", "--direct_num_workers=2") as p:
            _ = spread(p, tmp_path, processes=99) | beam.Map(fail)
    assert not isinstance(raised.value, KeyError)


def test_a_failure_in_setup_has_no_context_of_the_runners():
    class Unready(beam.DoFn):
        def setup(self):
            raise ConnectionError("no database")

        def process(self, element):
            yield element

    with pytest.raises(ConnectionError) as raised, pipeline() as p:
        _ = p | beam.Impulse() | beam.ParDo(Unready())
    assert raised.value.__context__ is None


def test_every_wait_raises_it_with_the_users_frames_once():
    p = pipeline()
    _ = p | beam.Impulse() | beam.Map(lambda _: 1 / 0)
    result = p.run()
    waits = [caught(result.wait_until_finish).__traceback__ for _ in range(2)]
    first, second = map(traceback.extract_tb, waits)
    assert first == second
    assert first[-1].name == "<lambda>"


def test_a_script_catches_its_own_class_from_a_worker_process(tmp_path):
    with started("own_exception.py", tmp_path) as script:
        output, errors = script.communicate()
    assert output == "7 True\n", errors
    assert (
        "in refuse\n    raise Refused(code=Code(7))\nfresnel_runner.JobError" in errors
    )
