"""Refuses to send what the snapshot has no copy of, if the job may have changed it."""

import pickle
import types
from collections.abc import Collection
from typing import Any

from fresnel_runner.workers.modules import references
from fresnel_runner.workers.modules.snapshot import Snapshot

MISSED = (
    "it differs from what the import makes, and the job may have changed it. It was "
    "not noted when the job began, since it is large or in shared memory."
)
CHANGED = "it has changed since the job began, and no copy of it could be made then."


class Guard:
    """Serves one pickle, since it keeps alive all that the snapshot has missed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.missed = snapshot.missed()
        self._admitted: list[object] = []
        self._compared: dict[int, object] = {}

    def admit(self, value: object) -> None:
        """Raises unless `value` would be pickled as it was when the job began."""
        if id(value) in self.missed:
            raise pickle.PicklingError(MISSED)
        if id(value) in self._snapshot.uncopied:
            self._admitted.append(value)
            references.walk([value], (), self._compare)

    def confirm(self) -> None:
        """Raises if what was admitted has changed since, as the job is running."""
        admitted, self._admitted, self._compared = self._admitted, [], {}
        references.walk(admitted, (), self._compare)
        self._compared = {}

    def _compare(self, kind: type, values: list[Any]) -> Collection[Any]:
        if kind is types.FunctionType:
            return ()
        fresh = references.unseen(values, self._compared)
        if not self.missed.keys().isdisjoint(fresh):
            raise pickle.PicklingError(MISSED)
        if any(map(self._snapshot.has_changed, fresh.values())):
            raise pickle.PicklingError(CHANGED)
        return fresh.values()
