"""Prints a `JobError` that nothing has caught, and the failing frame's variables.

Python prints the error's frames, so the copy of them in its text is left out. Variables
can hold passwords, so they are no part of the error, which may well be logged.
"""

import sys
import weakref
from collections.abc import Callable
from types import TracebackType

from fresnel_runner.exceptions import joining


class _Hook:
    _before: Callable[..., object]

    def __init__(self, error: Exception, brief: str, variables: str) -> None:
        before = sys.excepthook
        self._before = before._before if isinstance(before, _Hook) else before
        self._error, self._variables = weakref.ref(error), variables
        self._brief = brief

    def __call__(
        self, kind: type[BaseException], error: BaseException, at: TracebackType | None
    ) -> None:
        if error is not self._error():
            self._before(kind, error, at)
            return
        with joining.reading_as(error, self._brief):
            self._before(kind, error, at)
        if self._variables and sys.stderr.isatty():
            print(self._variables, file=sys.stderr)


def show_if_uncaught(error: Exception, brief: str, variables: str) -> None:
    sys.excepthook = _Hook(error, brief, variables)
