"""One thread that looks at every running bundle some fifty times a second.

The moments of its looks are drawn by chance, and do not depend on when it is given the
interpreter's lock. If they did, some lines would always be seen, and others never.
"""

import contextlib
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


class Sampled(Protocol):
    uncounted_seconds: float
    """What its earlier bundles ran for after their last look. The next look gets it."""
    sdk_state: Callable[[], Any]
    """A compiled function: gives the state that the SDK's operations have entered."""

    def tick(self, frame: snapshot.Frame, sdk_state: Any, seconds: float) -> None:
        """Its thread was there, which stands for so many seconds."""

    def refresh(self) -> None:
        """Called about ten times a second."""


class _Clock:
    """Its thread sleeps while no bundle runs."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._bundles: dict[int, tuple[Sampled, float]] = {}
        """By thread, each with the time up to which it has been counted."""
        self._thread: threading.Thread | None = None
        self._is_idle = True
        self._chance = random.Random()
        self._usual_interval: float | None = None
        """The interpreter's switch interval, while it is set to another."""

    @contextlib.contextmanager
    def sampling(self, bundle: Sampled) -> Iterator[None]:
        """For as long as the calling thread runs that bundle."""
        with self._changed:
            counted = time.perf_counter() - bundle.uncounted_seconds
            self._bundles[threading.get_ident()] = bundle, counted
            if self._is_idle:
                self._wake()
        try:
            yield
        finally:
            # This also waits for a look to be counted, before the bundle's response.
            with self._changed:
                _, counted = self._bundles.pop(threading.get_ident())
                bundle.uncounted_seconds = time.perf_counter() - counted

    def _wake(self) -> None:
        self._is_idle = False
        self._shorten_interval()
        self._changed.notify()
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._run, name="fresnel-sampler", daemon=True
            )
            self._thread.start()

    def _run(self) -> None:
        due = self._first_moment()
        while True:
            for _ in range(_LOOKS_BETWEEN_REFRESHES):
                self._wait_until(due)
                with self._changed:
                    due = self._look(due)
                    if not self._bundles:
                        self._is_idle = True
                        self._changed.wait_for(lambda: not self._is_idle)
                        due = self._first_moment()
            self._refresh()

    def _first_moment(self) -> float:
        return time.perf_counter() + self._chance.uniform(0, _PERIOD_SECONDS)

    def _moment_after(self, moment: float) -> float:
        return moment + self._chance.uniform(0.5, 1.5) * _PERIOD_SECONDS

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
        calls = [bundle.sdk_state for bundle, _ in self._bundles.values()]
        stacks, states = snapshot.read_with(self._bundles, calls)
        self._restore_interval()
        while (following := self._moment_after(due)) < now:
            due = following
        for thread, fields, state in zip(self._bundles, stacks, states, strict=True):
            bundle, counted = self._bundles[thread]
            if counted < due and (frame := snapshot.innermost(fields)):
                bundle.tick(frame, state, due - counted)
                self._bundles[thread] = bundle, due
        return following

    def _shorten_interval(self) -> None:
        if self._usual_interval is None:
            self._usual_interval = sys.getswitchinterval()
            sys.setswitchinterval(_SWITCH_SECONDS)

    def _restore_interval(self) -> None:
        """Unless the user has set one since. It is kept in whole microseconds."""
        usual, self._usual_interval = self._usual_interval, None
        if usual and abs(sys.getswitchinterval() - _SWITCH_SECONDS) < 2e-6:
            sys.setswitchinterval(usual + 1e-7)

    def start_afresh(self) -> None:
        """In a forked child, which has none of the threads."""
        self._restore_interval()
        _Clock.__init__(self)

    def _refresh(self) -> None:
        for bundle, _ in self._bundles.copy().values():
            bundle.refresh()


clock = _Clock()
system.register_at_fork(after_in_child=clock.start_afresh)
