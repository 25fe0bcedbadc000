"""Buffers of many kinds, in which a DoFn keeps elements until its bundle ends."""

import dataclasses
import io
import os
import queue
from typing import Any

import numpy


class Batch(list[int]):
    pass


@dataclasses.dataclass(slots=True)
class Slotted:
    items: tuple[int, ...] = ()


class Plain:
    def __init__(self) -> None:
        self.items: tuple[int, ...] = ()


class SelfPickling(Plain):
    def __getstate__(self) -> object:
        return dict(vars(self))


WIDE: dict[int, list[int]] = {key: [] for key in range(5000)}
MANY: list[list[list[int]]] = [[[] for _ in range(200)] for _ in range(200)]
OBJECTS = [Plain() for _ in range(2000)]
LONG = [0] * 400_000
QUEUE = queue.Queue[int]()
BATCH = Batch()
SLOTTED = Slotted()
SELF_PICKLING = SelfPickling()
BYTES = bytearray()
TEXT = io.StringIO()
ARRAY = numpy.zeros(3, dtype=int)
UNNAMED: list[list[int]] = [[], *[[0]] * 200_000]
WEIGHTS = numpy.zeros(1)
_writer: int | None = None


def write_once() -> dict[str, Any]:
    """Writes to each buffer once in each process, and says how much each holds."""
    global _writer
    if _writer != os.getpid():
        _writer = os.getpid()
        for buffer in (WIDE[4999], MANY[-1][-1], LONG, BATCH, BYTES):
            buffer.append(1)
        QUEUE.put(1)
        OBJECTS[-1].items += (1,)
        SLOTTED.items += (1,)
        TEXT.write("1")
        ARRAY[0] += 1
    return {
        "wide": len(WIDE[4999]),
        "many": len(MANY[-1][-1]),
        "long": len(LONG) - 400_000,
        "objects": len(OBJECTS[-1].items),
        "queue": QUEUE.qsize(),
        "subclass": len(BATCH),
        "slots": len(SLOTTED.items),
        "bytes": len(BYTES),
        "text": len(TEXT.getvalue()),
        "array": int(ARRAY[0]),
    }


def read_what_has_no_copy() -> list[object]:
    return [WEIGHTS[-1], SELF_PICKLING.items]


def write_by_a_computed_name() -> bool:
    buffer = globals()["unnamed".upper()][0]
    buffer[:] = {*buffer, os.getpid()}
    return len(buffer) == 1
