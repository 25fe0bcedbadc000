"""The exceptions of one job's failed bundles, each under the report that was sent."""

import collections
import threading

from fresnel_runner.errors import JobError
from fresnel_runner.exceptions import joining, packing

# After the failure that ends a job, each bundle that was running may add one more.
_MOST_KEPT = 512

_Failure = tuple[str, BaseException | packing.Packed]


class Failures:
    """The server's messages about a failure end with the worker's report of it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept = collections.deque[_Failure](maxlen=_MOST_KEPT)

    def add(self, report: str, error: BaseException | packing.Packed) -> None:
        """A worker calls this before it sends the server that report."""
        with self._lock:
            self._kept.append((report, error))

    def note_warning(self, text: str) -> None:
        """A failure that the server only warns of is retried, and can be let go."""
        with self._lock:
            for index, (report, _) in enumerate(self._kept):
                if text.endswith(report):
                    del self._kept[index]
                    return

    def error_for(self, cause: str, text: str) -> Exception:
        """A `JobError` that says `text`, for a job that failed with `cause`."""
        with self._lock:
            matches = [each for each in self._kept if cause.endswith(each[0])]
        if not matches:
            return JobError(text)
        # Of equal reports the latest, and of nested ones the outermost.
        _, error = max(reversed(matches), key=lambda match: len(match[0]))
        try:
            if not isinstance(error, BaseException):
                error = packing.unpack(error)
            return joining.join(text, error)
        except Exception:
            # However odd the user's class is, the job's failure must be raised.
            return JobError(text)

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
