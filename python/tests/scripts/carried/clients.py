"""What real modules hold, and every import makes afresh."""

import abc
import collections
import concurrent.futures
import contextvars
import functools
import logging
import queue
import random
import re
import socket
import sqlite3
import threading
import typing
import weakref
from os import environ
from sys import stderr

import apache_beam as beam
import requests

__all__ = ["environ", "stderr"]

LOGGER = logging.getLogger(__name__)
WORD = re.compile(r"\w")
LOCK = threading.Lock()
LOCKS = (threading.RLock(), threading.Condition(), threading.Semaphore())
STOP = threading.Event()
LOCAL = threading.local()
QUEUE = queue.Queue[int]()
POOL = concurrent.futures.ThreadPoolExecutor(1)
DATABASE = sqlite3.connect(":memory:", check_same_thread=False)
SOURCE = open(__file__)  # noqa: SIM115
SOCKETS = socket.socketpair()
SESSION = requests.Session()
REQUEST = contextvars.ContextVar[str]("request")
NUMBERS = (number for number in range(3))
SEEN = weakref.WeakValueDictionary[str, type]()
RANDOM = random.Random()
COUNTS = collections.defaultdict[str, int](lambda: 0)
T = typing.TypeVar("T")
Id = typing.NewType("Id", int)
Rows: typing.TypeAlias = list[dict[str, int | None]]


class Row(typing.NamedTuple):
    id: Id


class Options(typing.TypedDict):
    size: int


class Sized(typing.Protocol):
    def size(self) -> int: ...


class Source(abc.ABC, typing.Generic[T]):
    lock = threading.Lock()

    @abc.abstractmethod
    def read(self) -> T: ...

    @functools.cached_property
    def first(self) -> T:
        return self.read()


@beam.typehints.with_output_types(int)
class Step(beam.DoFn):
    pass


@functools.lru_cache
def square(number: int) -> int:
    return number * number


@functools.cache
def connection() -> sqlite3.Connection:
    return sqlite3.connect(":memory:")


def select_one() -> object:
    with LOCK:
        return DATABASE.execute("select 1").fetchone()[0]
