"""Makes an exception that is both a `JobError` and of the class that failed the job."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fresnel_runner.errors import JobError
from fresnel_runner.exceptions import fields, frames, packing

# In the waiting program these would end a loop, or the program, as if all were well.
_SIGNALS = (
    StopIteration,
    StopAsyncIteration,
    GeneratorExit,
    KeyboardInterrupt,
    SystemExit,
)


class _Joined:
    """Comes before the user's class, whose own versions of these are not to run."""

    __slots__ = ()
    _job_text: str
    _users_class: type

    def __init_subclass__(cls) -> None:
        pass

    def __str__(self) -> str:
        return self._job_text

    def __repr__(self) -> str:
        return f"JobError({self._job_text!r})"

    def __reduce_ex__(self: Any, protocol: object) -> tuple[Any, ...]:
        return _unpickle, (self._job_text, packing.pack(self, self._users_class))


def _unpickle(text: str, packed: packing.Packed) -> BaseException:
    return join(text, packing.unpack(packed))


def join(text: str, original: BaseException) -> JobError:
    """Reads as `text`, with the attributes, causes and user's frames of `original`."""
    if not isinstance(original, Exception) or isinstance(original, _SIGNALS):
        return JobError(text)
    own = original._users_class if isinstance(original, _Joined) else type(original)
    joined: JobError = _blank(text, own, original)
    fields.write(joined, fields.read(original))
    if not isinstance(joined, own):
        fields.write(joined, {"__cause__": original})
    if isinstance(joined, SyntaxError):
        # Python prints its fields and its notes, and never its `str`.
        notes = getattr(joined, "__notes__", [])
        vars(joined)["__notes__"] = notes if text in notes else [*notes, text]
    BaseException.with_traceback(joined, frames.trimmed(original.__traceback__))
    return joined


@contextlib.contextmanager
def reading_as(error: BaseException, text: str) -> Iterator[None]:
    """Changes a joined error's text for a while. Any other has no user's frames."""
    kind = type(error)
    if not issubclass(kind, _Joined):
        yield
        return
    # Each joined error has a class of its own.
    whole, kind._job_text = kind._job_text, text
    try:
        yield
    finally:
        kind._job_text = whole


def _blank(text: str, own: type, original: Exception) -> Any:
    """Of the class `own`, or of its nearest base if it cannot be subclassed."""
    for kind in own.__mro__:
        if not issubclass(kind, Exception):
            continue
        names = {
            "__module__": JobError.__module__,
            "_job_text": text,
            "_users_class": kind,
        }
        bases = (JobError,) if issubclass(JobError, kind) else (kind, JobError)
        with contextlib.suppress(Exception):
            both = type(JobError.__name__, (_Joined, *bases), names)
            return fields.blank(both, *fields.group_parts(original))
    raise AssertionError("Exception itself can always be joined.")
