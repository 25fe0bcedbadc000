"""Pairs the objects of this process with a worker's, and lists what differs."""

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any

from fresnel_runner.workers.modules import holders
from fresnel_runner.workers.modules.outline import Node, Outline, Reference
from fresnel_runner.workers.modules.pickling import is_mock


@dataclasses.dataclass(frozen=True)
class Change:
    holder: int
    changed: tuple[Hashable, ...]
    removed: tuple[Hashable, ...]


class Comparison:
    """Objects pair up if the same names and keys lead to them in both processes."""

    def __init__(self, ours: Outline, theirs: list[Node]) -> None:
        self._ours = ours
        self._theirs = theirs
        self.pairs = {number: number for number in range(len(ours.modules))}
        """For the number of each of our objects that the worker keeps: its own."""
        self.remade_locks: set[int] = set()
        """The locks in objects that are copied over ones that the import has made."""
        self._origins: dict[int, tuple[int, Hashable]] = {}
        self._pair_up()
        while stale := [n for n in self.pairs if not self._has_same_links(n)]:
            for number in stale:
                del self.pairs[number]

    def _pair_up(self) -> None:
        taken = set(self.pairs.values())
        queue = list(self.pairs)
        for holder in queue:
            their_members = self._theirs[self.pairs[holder]].members
            for label, ours in self._ours.nodes[holder].members.items():
                theirs = their_members.get(label)
                if not (isinstance(ours, int) and isinstance(theirs, int)):
                    continue
                is_free = ours not in self.pairs and theirs not in taken
                if is_free and self._can_stand_for(theirs, ours):
                    self.pairs[ours] = theirs
                    self._origins[ours] = (holder, label)
                    taken.add(theirs)
                    queue.append(ours)

    def _can_stand_for(self, their_number: int, number: int) -> bool:
        ours, theirs = self._ours.nodes[number], self._theirs[their_number]
        value = self._ours.objects[number]
        if ours.identity != theirs.identity:
            return False
        if is_mock(value) or id(value) in self._ours.results:
            return False
        if ours.digest is None or theirs.digest is None:
            return True
        self.remade_locks.update(ours.digest.locks)
        if ours.digest.hash and ours.digest.hash == theirs.digest.hash:
            return True
        # A client's insides differ with use, and even from one import to the next.
        return ours.digest.is_partial and ours.options is not None

    def _has_same_links(self, number: int) -> bool:
        ours, theirs = self._ours.nodes[number], self._theirs[self.pairs[number]]
        if ours.digest is None or theirs.digest is None:
            return True
        if ours.digest.hash != theirs.digest.hash:
            return True
        return list(map(self.pairs.get, ours.digest.links)) == theirs.digest.links

    def changes(self) -> Iterator[Change]:
        for holder, counterpart in self.pairs.items():
            ours = self._ours.nodes[holder].members
            theirs = self._theirs[counterpart].members
            changed = [n for n in ours if not self._is_same(ours[n], theirs.get(n))]
            removed = tuple(label for label in theirs if label not in ours)
            if not changed and not removed:
                continue
            if holders.is_container(self._ours.objects[holder]):
                yield Change(holder, tuple(ours), ())
            else:
                yield Change(holder, tuple(changed), removed)

    def _is_same(self, ours: Reference, theirs: Reference | None) -> bool:
        return (self.pairs.get(ours, -1) if isinstance(ours, int) else ours) == theirs

    def options(self) -> Iterator[tuple[int, tuple[str, ...], Any]]:
        """The plain attributes that differ in objects that cannot be pickled."""
        for number in self.unseen():
            counterpart = self.pairs[number]
            theirs = self._theirs[counterpart].options or {}
            for path, value in (self._ours.nodes[number].options or {}).items():
                if path not in theirs or theirs[path] != value:
                    yield counterpart, path, value

    def unseen(self) -> Iterator[int]:
        """The pairs that could differ inside without its showing."""
        for number in self.pairs:
            digest = self._ours.nodes[number].digest
            if digest is not None and digest.is_partial:
                yield number

    def route(self, number: int) -> list[tuple[int, Hashable]]:
        """The holders and labels that lead from a module to a paired object."""
        steps = []
        while number in self._origins:
            steps.append(self._origins[number])
            number = steps[-1][0]
        return steps[::-1]

    def path(self, number: int, *labels: Hashable) -> str:
        """How the user would write a paired object, or a member of it."""
        route = self.route(number)
        text = self._ours.modules[route[0][0] if route else number]
        for label in (*(label for _, label in route), *labels):
            match label:
                case ("item", key):
                    text += f"[{key!r}]"
                case ("cell", index):
                    text += f".__closure__[{index}]"
                case str():
                    text += f".{label}"
        return text
