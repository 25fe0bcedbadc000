"""Makes `RuntimeValueProvider.experiments` a job's own in the threads that work for it.

Beam keeps one set for a whole process, which here may run several jobs and runners.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from apache_beam.options.value_provider import RuntimeValueProvider

_thread = threading.local()


class _ByThread:
    """Takes the place of the set, which every other thread still sees."""

    def __init__(self, elsewhere: set[str]) -> None:
        self._elsewhere = elsewhere

    def __get__(self, *_: object) -> set[str]:
        own: set[str] | None = getattr(_thread, "experiments", None)
        return self._elsewhere if own is None else own


def _set_for_other_threads(cls: Any, pipeline_options: dict[str, Any] | None) -> None:
    """Beam's runners call this as they start, maybe while one of our bundles runs."""
    cls.runtime_options = pipeline_options
    cls.experiments = _ByThread(set((pipeline_options or {}).get("experiments") or ()))


@contextlib.contextmanager
def in_this_thread(experiments: Iterable[str]) -> Iterator[None]:
    present = vars(RuntimeValueProvider)["experiments"]
    if not isinstance(present, _ByThread):
        RuntimeValueProvider.set_runtime_options = classmethod(_set_for_other_threads)
        RuntimeValueProvider.experiments = _ByThread(present)
    before = getattr(_thread, "experiments", None)
    _thread.experiments = set(experiments)
    try:
        yield
    finally:
        _thread.experiments = before
