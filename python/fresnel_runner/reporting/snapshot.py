"""A copy of another thread's frames, which go on changing as that thread runs."""

import dis
import gc
import itertools
import operator
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from fresnel_runner import system

_RESUME = bytes([dis.opmap["RESUME"], 0])
_FIELDS = operator.attrgetter("f_code", "f_lineno", "f_lasti", "f_globals")

Fields = list[tuple[CodeType, int | None, int, dict[str, Any]]]


class Frame(NamedTuple):
    f_code: CodeType
    f_lineno: int
    f_lasti: int
    f_globals: dict[str, Any]
    f_back: "Frame | None"

    @property
    def is_entering(self) -> bool:
        """Python switches threads as a function begins, after its caller's work."""
        return self.f_lasti < 0 or self.f_code.co_code.startswith(_RESUME, self.f_lasti)


def read(threads: Iterable[int]) -> list[Fields]:
    """Empty for a thread that has ended."""
    return read_with(threads, ())[0]


def read_with(
    threads: Iterable[int], calls: Iterable[Callable[[], Any]]
) -> tuple[list[Fields], list[Any]]:
    """Also what some compiled functions return, all at the same moment.

    Python switches threads only between instructions. So the work is laid out in lazy
    iterators, and a single instruction does it all.
    """
    innermost_frames: dict[int, FrameType] = {}
    find = map(innermost_frames.update, map(operator.call, [sys._current_frames]))
    walks = [_fields(map(innermost_frames.get, [thread])) for thread in threads]
    work: list[Iterator[Any]] = [find, map(operator.call, calls), *walks]
    with _reading:
        # Python 3.11 may collect garbage as it makes a frame's object. Finalizers then
        # run while the list of threads is locked, which freezes the process.
        is_paused = sys.version_info < (3, 12) and gc.isenabled()
        try:
            if is_paused:
                gc.disable()
            _, results, *stacks = map(list, work)
        finally:
            if is_paused:
                gc.enable()
    # This frame is among them, and a cycle would keep every one's variables alive.
    innermost_frames.clear()
    return stacks, results


_reading = threading.RLock()
# A child would otherwise be left with no collector.
system.register_at_fork(
    before=_reading.acquire,
    after_in_parent=_reading.release,
    after_in_child=_reading.release,
)


def _fields(first: Iterator[FrameType | None]) -> Iterator[Any]:
    """Of the one frame that `first` yields, and then of each caller."""
    steps = itertools.chain[Any](first, itertools.repeat("f_back"))
    return map(_FIELDS, itertools.takewhile(bool, itertools.accumulate(steps, getattr)))


def innermost(fields: Fields) -> Frame | None:
    frame = None
    for code, line, at, names in reversed(fields):
        frame = Frame(code, line or _line_before(code, at), at, names, frame)
    return frame


def _line_before(code: CodeType, at: int) -> int:
    """The jump at the end of a loop may be on no line."""
    lines = [line for start, _, line in code.co_lines() if start <= at and line]
    return lines[-1] if lines else code.co_firstlineno
