"""A queue between bundles and a gRPC stream, which blocks nobody once closed."""

import collections
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

Message = TypeVar("Message")


class StreamClosed(Exception):
    """The runner has gone, or has no more use for this worker."""


class ClosableQueue(Generic[Message]):
    """`put` blocks while the weight that waits is `capacity` or more."""

    def __init__(self, capacity: float = float("inf")) -> None:
        self._room = capacity
        self._waiting = collections.deque[tuple[Message, int]]()
        # An interruption can leave a `Condition` locked, so `with` takes its lock.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._closed = False

    def put(self, message: Message, weight: int = 0) -> None:
        with self._lock:
            while self._room <= 0 and not self._closed:
                self._changed.wait()
            if self._closed:
                raise StreamClosed
            self._room -= weight
            self._waiting.append((message, weight))
            self._changed.notify_all()

    def batches(self) -> Iterator[list[Message]]:
        """Everything that waits, each time there is something, until it is closed."""
        while True:
            with self._lock:
                while not self._waiting and not self._closed:
                    self._changed.wait()
                if not self._waiting:
                    return
                batch = [message for message, _ in self._waiting]
                self._room += sum(weight for _, weight in self._waiting)
                self._waiting.clear()
                self._changed.notify_all()
            yield batch

    def __iter__(self) -> Iterator[Message]:
        for batch in self.batches():
            yield from batch

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._changed.notify_all()
