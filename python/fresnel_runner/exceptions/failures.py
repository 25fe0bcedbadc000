"""The exceptions of one job's failed bundles, each under the report that was sent."""

import collections
import contextlib
import dataclasses
import re
import threading
from typing import Any, Self

from fresnel_runner.errors import JobError, add_facts
from fresnel_runner.exceptions import joining, packing, terminal

# After the failure that ends a job, each bundle that was running may add one more.
_MOST_KEPT = 512
_STEP = re.compile("Step '(.*?)' failed: ", re.DOTALL)
_FACTS = ("element", "timestamp", "window")


@dataclasses.dataclass(frozen=True)
class Failure:
    report: str
    """What the worker tells the server."""
    traceback: str
    """The end of `report`, which says what the frames and causes of `error` do."""
    error: BaseException | packing.Packed
    element: tuple[Any, ...] | packing.Packed
    """Its value, timestamp and window, or nothing."""
    variables: str

    def packed(self) -> Self:
        """For another process."""
        assert isinstance(self.error, BaseException) and isinstance(self.element, tuple)
        error, element = packing.pack(self.error), packing.pack_values(self.element)
        return dataclasses.replace(self, error=error, element=element)


def with_step(error: JobError, cause: str) -> JobError:
    """`cause` is the server's text of the job's failure."""
    if named := _STEP.match(cause):
        add_facts(error, step=named[1])
    return error


class Failures:
    """The server's messages about a failure end with the worker's report of it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept = collections.deque[Failure](maxlen=_MOST_KEPT)

    def add(self, failure: Failure) -> None:
        """A worker calls this before it sends the server its report."""
        with self._lock:
            self._kept.append(failure)

    def note_warning(self, text: str) -> None:
        """A failure that the server only warns of is retried, and can be let go."""
        with self._lock:
            for index, failure in enumerate(self._kept):
                if text.endswith(failure.report):
                    del self._kept[index]
                    return

    def error_for(self, cause: str, text: str) -> JobError:
        """A `JobError` that says `text`, for a job that failed with `cause`."""
        with self._lock:
            matches = [each for each in self._kept if cause.endswith(each.report)]
        error = JobError(text)
        if matches:
            # Of equal reports the latest, and of nested ones the outermost.
            failure = max(reversed(matches), key=lambda match: len(match.report))
            # However odd the user's classes are, the job's failure must be raised.
            with contextlib.suppress(Exception):
                error = _joined(text, failure.error)
            with contextlib.suppress(Exception):
                element = failure.element
                if not isinstance(element, tuple):
                    element = packing.unpack_values(element)
                add_facts(error, **dict(zip(_FACTS, element, strict=False)))
            brief = text.replace(cause, cause.removesuffix(failure.traceback), 1)
            terminal.show_if_uncaught(error, brief, failure.variables)
        return with_step(error, cause)

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()


def _joined(text: str, original: BaseException | packing.Packed) -> JobError:
    if not isinstance(original, BaseException):
        original = packing.unpack(original)
    error = joining.join(text, original)
    if isinstance(original, JobError):
        # These are of a job that the user's step had started.
        for name in ("job_id", "step", *_FACTS):
            vars(error).pop(name, None)
    return error
