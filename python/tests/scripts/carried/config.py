"""Settings, classes and functions that the scripts change."""

import dataclasses
import enum
import functools
import threading
import uuid
from collections.abc import Callable
from typing import Any

import numpy

RATE = 1
TABLE: dict[str, Any] = {"limits": {"daily": 1}, "names": ["a"]}
TAGS = {"x"}
PAIR = (1, [2])
ARRAY = numpy.zeros(3, dtype=int)
DOOMED = 1
RUN = uuid.uuid4().hex
HANDLE: Any = None
MISSING = object()
PLUGINS: list[type] = []
CALLS = 0


class Mode(enum.Enum):
    FAST = 1


class Rules:
    rate: Any = 1
    doomed = 1

    class Inner:
        rate = 1

    def method(self) -> str:
        return "own"

    @staticmethod
    def static() -> str:
        return "own"


class MoreRules(Rules):
    pass


class Service:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.name = "test"


@dataclasses.dataclass(slots=True)
class Slotted:
    size: int = 1


@dataclasses.dataclass(frozen=True)
class Frozen:
    size: int = 1


SERVICE = Service()
SLOTTED = Slotted()
FROZEN = Frozen()


def _box() -> tuple[Callable[[], int], Callable[[int], None]]:
    content = 1

    def put(value: int) -> None:
        nonlocal content
        content = value

    return lambda: content, put


take, put = _box()


def greet() -> str:
    return "own"


def doubled() -> int:
    return 2 * RATE


def defaulted(value: int = 1) -> int:
    return value


def is_missing(value: object, missing: object = MISSING) -> bool:
    return value is missing


def reader_of_calls() -> Callable[[], int]:
    return lambda: CALLS


def limit_in(table: dict[str, Any]) -> Any:
    return table["limits"]["daily"]


limit = functools.partial(limit_in, TABLE)


@functools.lru_cache
def settings() -> Slotted:
    return Slotted()


@functools.singledispatch
def describe(_: object) -> str:
    return "object"
