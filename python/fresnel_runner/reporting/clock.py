"""One thread that looks at every running bundle some fifty times a second.

The moments of its looks are drawn by chance, and do not depend on when it is given the
interpreter's lock. If they did, some lines would always be seen, and others never.
"""

import contextlib
import queue
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from fresnel_runner import system
from fresnel_runner.reporting import snapshot

# Each look takes the interpreter's lock twice, which costs under 1% at this.
_PERIOD_SECONDS = 0.02
_LOOKS_BETWEEN_REFRESHES = 5
# A thread that asks for the lock usually waits 5 ms, or until another reads or writes.
_LEAD_SECONDS, _SWITCH_SECONDS = 0.006, 0.0001
_LONGEST_LOOK_SECONDS = 0.1


class Sampled(Protocol):
    uncounted_seconds: float
    """What its earlier bundles ran for after their last look. The next look gets it."""
    sdk_state: Callable[[], Any]
    """A compiled function: gives the state that the SDK's operations have entered."""

    def tick(self, frame: snapshot.Frame, sdk_state: Any, seconds: float) -> None:
        """Its thread was there, which stands for so many seconds."""

    def refresh(self) -> None:
        """Called about ten times a second."""


class _Running:
    def __init__(self, bundle: Sampled) -> None:
        self.bundle, self.thread = bundle, threading.get_ident()
        self.counted_until = time.perf_counter() - bundle.uncounted_seconds
        self.in_use = threading.Lock()
        """Held during a look, and for good once the bundle has ended."""

    def end(self) -> None:
        """Lets a look be counted before the bundle's response is sent."""
        self.in_use.acquire(timeout=_LONGEST_LOOK_SECONDS)
        self.bundle.uncounted_seconds = time.perf_counter() - self.counted_until


class _Clock:
    """Its thread sleeps while no bundle runs.

    A cancelled job's threads are interrupted at any point, so they hold no lock that
    the clock's thread needs.
    """

    def __init__(self) -> None:
        self._running: set[_Running] = set()
        self._first_moments = queue.SimpleQueue[float]()
        self._is_idle = True
        self._starting = threading.Lock()
        self._has_thread = False
        self._chance = random.Random()
        self._usual_interval = sys.getswitchinterval()

    @contextlib.contextmanager
    def sampling(self, bundle: Sampled) -> Iterator[None]:
        """For as long as the calling thread runs that bundle."""
        running = _Running(bundle)
        try:
            self._running.add(running)
            if self._is_idle:
                self._wake()
            yield
        finally:
            self._running.discard(running)
            running.end()

    def _wake(self) -> None:
        with self._starting:
            if not self._has_thread:
                threading.Thread(
                    target=self._run, name="fresnel-sampler", daemon=True
                ).start()
                self._has_thread = True
        delay = self._chance.uniform(0, _PERIOD_SECONDS)
        self._first_moments.put(time.perf_counter() + delay)
        self._shorten_interval()

    def _run(self) -> None:
        due = time.perf_counter()
        while True:
            for _ in range(_LOOKS_BETWEEN_REFRESHES):
                self._is_idle = True
                while not self._running:
                    self._restore_interval()
                    due = self._first_moments.get()
                self._is_idle = False
                self._wait_until(due)
                due = self._look(due)
            for running in self._running.copy():
                running.bundle.refresh()

    def _wait_until(self, due: float) -> None:
        """Wakes early, to have the lock handed over promptly when it is time."""
        if (seconds := due - _LEAD_SECONDS - time.perf_counter()) > 0:
            self._restore_interval()
            time.sleep(seconds)
        if (seconds := due - time.perf_counter()) > 0:
            self._shorten_interval()
            time.sleep(seconds)

    def _look(self, due: float) -> float:
        """Returns the next moment. A call that keeps the lock is seen as it returns, so
        a look stands for every moment that has passed.
        """
        now = time.perf_counter()
        seen = [r for r in self._running.copy() if r.in_use.acquire(blocking=False)]
        stacks, states = snapshot.read_with(
            [running.thread for running in seen],
            [running.bundle.sdk_state for running in seen],
        )
        self._restore_interval()
        while (following := due + self._gap()) < now:
            due = following
        for running, fields, state in zip(seen, stacks, states, strict=True):
            if running.counted_until < due and (frame := snapshot.innermost(fields)):
                running.bundle.tick(frame, state, due - running.counted_until)
                running.counted_until = due
            running.in_use.release()
        return following

    def _gap(self) -> float:
        return self._chance.uniform(0.5, 1.5) * _PERIOD_SECONDS

    def _shorten_interval(self) -> None:
        if not _is_short(interval := sys.getswitchinterval()):
            self._usual_interval = interval
            sys.setswitchinterval(_SWITCH_SECONDS)

    def _restore_interval(self) -> None:
        """Unless the user has set one since."""
        if _is_short(sys.getswitchinterval()):
            sys.setswitchinterval(self._usual_interval + 1e-7)

    def start_afresh(self) -> None:
        """In a forked child, which has none of the threads."""
        self._restore_interval()
        _Clock.__init__(self)


def _is_short(interval: float) -> bool:
    """The interpreter keeps its switch interval in whole microseconds."""
    return abs(interval - _SWITCH_SECONDS) < 2e-6


clock = _Clock()
system.register_at_fork(after_in_child=clock.start_afresh)
