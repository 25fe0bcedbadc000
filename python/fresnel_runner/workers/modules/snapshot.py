"""Remembers what the user's modules held before a job's own code could change it.

The first worker runs in this process, so by the time that another is wanted it may have
filled a buffer or opened a client in a global. Neither belongs in that other worker.

A snapshot runs no code of the objects in it. It copies each object, or notes enough to
tell whether it has changed, or misses it. `guard` deals with the last two kinds.
"""

import collections
import contextlib
import gc
import itertools
import operator
import pickle
import sys
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from fresnel_runner.workers.modules import buffers, kinds, references
from fresnel_runner.workers.modules.ownership import namespace
from fresnel_runner.workers.modules.references import CACHED_FUNCTION, OF_THE_IMPORT

SMALL = 1000
"""The most members that a container may have and not count as large."""

# What any job may spend, counted in members of containers: a few milliseconds.
_ALLOWANCE = 100_000
# For all that is reached through the instances of one of a library's classes. It covers
# a model's vocabulary, but not all that a database session has loaded.
_LIBRARY_ALLOWANCE = 1_000_000
_COST_OF_AN_OBJECT = 10
_BYTES_OF_A_MEMBER = 8
_SHORT_ROW = 32
_MOST_BUFFER_BYTES = 64 << 20


class Snapshot:
    def __init__(
        self,
        modules: Mapping[str, types.ModuleType],
        named: Callable[[], Iterable[str]] = tuple,
        is_sparing: bool = False,
    ) -> None:
        """`named` gives a pipeline's names. A sparing one skips other large data."""
        self.uncopied: set[int] = set()
        """The objects that may be pickled as they are, if they have not changed."""
        self._owners = {*modules, "__main__"}
        self._copies: dict[int, Any] = {}
        self._reductions: dict[int, tuple[Any, ...]] = {}
        self._members: dict[int, list[object]] = {}
        self._checksums: dict[int, tuple[object, int]] = {}
        """For a buffer: itself or its base, and the checksum of that."""
        self._held: list[object] = []
        """Objects whose addresses are in a checksum, and so must not be reused."""
        self._rows: list[tuple[list[Any], list[Any]]] = []
        """Originals and their copies that are not yet in `_copies`."""
        self._left: list[object] = []
        self._buffers: dict[int, Any] = {}
        """Those that are not noted."""
        self._allowance: int | None = None
        self._is_sparing = is_sparing
        self._libraries: dict[int, list[object]] | None = None
        """By class, the instances that wait until the user's own data is copied."""
        spaces = {id(names): names for names in map(namespace, modules.values())}
        self._seen: dict[int, object] = dict(spaces)
        """Each original is kept, so that its id stays its own."""
        self._copies |= {key: names.copy() for key, names in spaces.items()}
        self._roots = [self._copies[key] for key in spaces]
        values = [
            v for r in self._roots for n, v in r.items() if n not in OF_THE_IMPORT
        ]
        if not is_sparing:
            self._take_whole(values)
        else:
            self._allowance = _ALLOWANCE
            references.walk(values, self._owners, self._take)
            if self._left:
                seen, self._seen = self._seen, dict(spaces)
                look_up = self._globals()
                self._take_whole(look_up(named()), look_up)
                self._seen |= seen
        self._note_small_buffers()
        if self._buffers:
            self._note_large_buffers(self._buffers.keys() & self._reached(named()))

    def missed(self) -> Mapping[int, object]:
        """By `id`, the objects that were left out, which the job may have changed."""
        self._index_rows()
        found = self._buffers.copy()
        seen = self._seen.copy() if self._left else {}

        def note(kind: type, values: list[Any]) -> Collection[Any]:
            fresh = references.unseen(values, seen)
            if buffers.is_buffer(kind):
                found.update(
                    (k, v) for k, v in fresh.items() if not buffers.is_constant(v)
                )
            elif self._copier(kind) or kinds.is_more_than_a_dict(kind, self._owners):
                found.update(fresh)
            return fresh.values()

        references.walk(self._left, self._owners, note)
        return found

    def has_changed(self, value: Any) -> bool:
        """Whether it holds other members or bytes than it did."""
        self._index_rows()
        if id(value) in self._checksums:
            memory, checksum = self._checksums[id(value)]
            if buffers.checksum(memory) != checksum:
                return True
        if id(value) in self._members:
            before = self._members[id(value)]
        elif kinds.is_container_class(type(value)):
            before = _members(self.container(value))
        else:
            return False
        now = _members(value)
        return len(before) != len(now) or any(map(operator.is_not, before, now))

    def container(self, container: Any) -> Any:
        """As it was, or else as it is."""
        self._index_rows()
        return self._copies.get(id(container), container)

    def attributes(self, kind: type) -> dict[str, Any]:
        kept: dict[str, Any] | None = self._copies.get(id(kind))
        return vars(kind).copy() if kept is None else kept

    def slots(self, instance: object) -> dict[str, Any]:
        """The values of those that are set."""
        slots = kinds.slots_of(type(instance))
        if slots and id(instance) in self._copies:
            return dict(self._copies[id(instance)])
        found = {}
        for name, slot in slots.items():
            with contextlib.suppress(AttributeError):
                found[name] = slot.__get__(instance)
        return found

    def reduction(self, value: object) -> tuple[Any, ...] | None:
        """What `__reduce_ex__` gave, for an object that is more than its `__dict__`."""
        if kept := self._reductions.get(id(value)):
            items = (part if part is None else iter(part) for part in kept[3:5])
            return (*kept[:3], *items, *kept[5:])
        return None

    def contents(self, cell: types.CellType) -> tuple[object, ...]:
        """Its value, unless it is empty."""
        if id(cell) in self._copies:
            return tuple(self._copies[id(cell)])
        with contextlib.suppress(ValueError):
            return (cell.cell_contents,)
        return ()

    def result(self, cached: Any) -> tuple[object, ...]:
        """What a cached function without parameters has returned, if it has run.

        Such a function is a global by another name, as `settings().rate = 2` shows.
        """
        if id(cached) in self._copies:
            return tuple(self._copies[id(cached)])
        return references.cached_result(cached)

    def _globals(self) -> Callable[[Iterable[str]], list[object]]:
        """A function that gives the globals with some names, each of them once."""
        waiting = collections.defaultdict[str, list[object]](list)
        for name, value in itertools.chain.from_iterable(map(dict.items, self._roots)):
            waiting[name].append(value)
        return lambda names: [
            value
            for name in {*names} - OF_THE_IMPORT
            for value in waiting.pop(name, ())
        ]

    def _take_whole(
        self,
        values: list[Any],
        look_up: Callable[[Iterable[str]], list[object]] | None = None,
    ) -> None:
        """All of the user's own data, and a bounded part of what libraries hold."""
        libraries: dict[int, list[object]] = {}
        self._is_sparing, self._allowance, self._libraries = False, None, libraries
        references.walk(values, self._owners, self._take, look_up)
        self._libraries = None
        for instances in libraries.values():
            # A table of the user's may have any number of a library's records.
            records = _COST_OF_AN_OBJECT**2 * len(instances)
            self._allowance = _LIBRARY_ALLOWANCE + records
            references.walk(instances, self._owners, self._take, look_up)

    def _take(self, kind: Any, values: list[Any]) -> Collection[Any]:
        if self._libraries is not None and kinds.is_of_a_library(kind, self._owners):
            self._libraries.setdefault(id(kind), []).extend(values)
            return ()
        values = self._affordable(kind, values)
        if self._keep_rows(kind, values):
            return ()
        fresh = references.unseen(values, self._seen)
        if buffers.is_buffer(kind):
            self._buffers |= fresh
            return fresh.values()
        if copy := self._copier(kind):
            self._copies.update(zip(fresh, map(copy, fresh.values()), strict=True))
        if kinds.is_more_than_a_dict(kind, self._owners):
            self._members.update(zip(fresh, map(_members, fresh.values()), strict=True))
            if kinds.has_hooks(kind):
                self.uncopied.update(fresh)
            else:
                self._reduce(fresh)
        return fresh.values()

    def _affordable(self, kind: type, values: list[Any]) -> list[Any]:
        """Those that the allowance covers. The others are left."""
        if self._allowance is None:
            return values
        sizes = _sizes(kind, values)
        if self._is_sparing and buffers.is_buffer(kind):
            sizes = [buffers.size(value) // _BYTES_OF_A_MEMBER for value in values]
        cost = sum(sizes) + _COST_OF_AN_OBJECT * len(values)
        if cost <= self._allowance:
            self._allowance -= cost
            return values
        is_small = [size <= SMALL for size in sizes]
        if all(is_small):
            self._left += values
            return []
        self._left += itertools.compress(values, map(operator.not_, is_small))
        return self._affordable(kind, list(itertools.compress(values, is_small)))

    def _keep_rows(self, kind: Any, values: list[Any]) -> bool:
        """Copies many short containers if they hold only scalars, as a table's do.

        They are in no cycle, so the dearest part, a look-up of each `id`, can wait.
        """
        if len(values) <= SMALL or not kinds.is_container_class(kind):
            return False
        if sum(map(len, values)) > _SHORT_ROW * len(values):
            return False
        if references.by_kind(gc.get_referents(*values)):
            return False
        self._rows.append((values, list(map(kind.copy, values))))
        return True

    def _index_rows(self) -> None:
        while self._rows:
            values, copies = self._rows.pop()
            self._seen.update(zip(map(id, values), values, strict=True))
            self._copies.update(zip(map(id, values), copies, strict=True))

    def _copier(self, kind: Any) -> Callable[[Any], object] | None:
        if kinds.is_container_class(kind):
            copy: Callable[[Any], object] = kind.copy
            return copy
        if issubclass(kind, type):
            return self.attributes
        if kind is types.CellType:
            return self.contents
        if kind is CACHED_FUNCTION:
            return self.result
        return (
            self.slots
            if kinds.is_defined_in(kind, self._owners) and kinds.slots_of(kind)
            else None
        )

    def _reduce(self, values: Mapping[int, Any]) -> None:
        for key, value in values.items():
            try:
                parts = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
                if isinstance(parts, str):
                    continue
                items = (part if part is None else list(part) for part in parts[3:5])
                self._reductions[key] = (*parts[:3], *items, *parts[5:])
            except Exception:
                # What cannot be pickled is found out if a worker comes to need it.
                self.uncopied.add(key)

    def _note_small_buffers(self) -> None:
        room = _MOST_BUFFER_BYTES
        sizes = {key: buffers.size(value) for key, value in self._buffers.items()}
        for key in sorted(sizes, key=sizes.__getitem__):
            value = self._buffers[key]
            if buffers.is_constant(value):
                del self._buffers[key]
            elif sizes[key] <= room and not buffers.is_mapped(value):
                room -= sizes[key]
                self._note_buffer(value)

    def _note_buffer(self, value: Any) -> None:
        key, kind = id(value), type(value)
        if (checksum := buffers.checksum(value)) is not None:
            self._checksums[key] = value, checksum
        if kind is bytearray:
            self._copies[key] = value.copy()
        elif not buffers.is_array(kind) and not kinds.has_hooks(kind):
            self._reduce({key: value})
        elif kind is getattr(sys.modules.get("numpy"), "ndarray", None) and (
            value.flags.writeable and value.flags.forc
        ):
            # Its reduction shares its memory. A copy of another would pickle unlike it.
            self._reduce({key: value.copy(order="K")})
        elif checksum is not None:
            self._held.append(buffers.held(value))
            self.uncopied.add(key)
        else:
            return
        del self._buffers[key]

    def _reached(self, names: Iterable[str]) -> Collection[int]:
        """The noted objects that code with these names can come to."""
        reached: dict[int, Any] = {}

        def choose(kind: type, values: list[Any]) -> Collection[Any]:
            if kind is not types.FunctionType:
                values = [value for value in values if id(value) in self._seen]
            return references.unseen(values, reached).values()

        look_up = self._globals()
        references.walk(look_up(names), self._owners, choose, look_up)
        return reached

    def _note_large_buffers(self, keys: Iterable[int]) -> None:
        """A checksum takes time, so it is only for those that the job names."""
        by_owner: dict[int, int | None] = {}
        for key in keys:
            owner = buffers.owner(self._buffers[key])
            if buffers.is_mapped(owner):
                continue
            memory = owner if buffers.is_contiguous(owner) else self._buffers[key]
            if id(memory) not in by_owner and buffers.is_contiguous(memory):
                by_owner[id(memory)] = buffers.checksum(memory)
                self._held.append(buffers.held(memory))
            if (checksum := by_owner.get(id(memory))) is not None:
                self._checksums[key] = memory, checksum
                self.uncopied.add(key)
                del self._buffers[key]


def _members(value: Any) -> list[object]:
    """Its attributes, slots and items, in an order that only a change alters."""
    kind = type(value)
    if kind is set:
        return sorted(value, key=id)
    if kinds.is_container_class(kind):
        return [*value, *value.values()] if kind in kinds.MAPPINGS else list(value)
    references.dicts(kind, [value])
    keys = dict.keys(value) if issubclass(kind, dict) else ()
    return [*gc.get_referents(value), *keys]


def _sizes(kind: type, values: list[Any]) -> list[int]:
    for base in (dict, list, tuple, set, frozenset, collections.deque):
        if issubclass(kind, base):
            return list(map(base.__len__, values))
    return [0] * len(values)
