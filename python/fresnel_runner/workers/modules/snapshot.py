"""Remembers what the user's modules held before a job's own code could change it.

The first worker runs in this process, so by the time that another is wanted it may have
filled a buffer or opened a client in a global. Neither belongs in that other worker.

A snapshot copies references, a level of nesting at a time, so that a large table costs
a few calls into C. It may leave out large data that the job's code does not name, and
`missed` then says what must not be copied to a worker.
"""

import array
import collections
import contextlib
import functools
import gc
import inspect
import io
import itertools
import logging
import operator
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fresnel_runner.workers.modules.ownership import namespace

MAPPINGS = {dict, collections.defaultdict, collections.OrderedDict, collections.Counter}
SEQUENCES = {list, collections.deque}
CONTAINERS = MAPPINGS | SEQUENCES | {set, bytearray}
CACHED_FUNCTION = type(functools.cache(len))
OWN_PICKLING = {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
SMALL = 1000
"""The most members that a container may have and not count as large."""

_SCALARS = {str, int, float, bool, bytes, type(None)}
_BUFFERS = (*CONTAINERS, array.array, io.StringIO, io.BytesIO)
# These lead to the rest of the process, and their contents are never copied.
_NOT_ENTERED = (
    *(types.ModuleType, types.CodeType, types.FrameType, types.GeneratorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *(logging.Logger, logging.Handler, threading.Thread),
)
_OF_THE_IMPORT = {"__builtins__", "__loader__", "__spec__"}
# What any job may spend, counted in members of containers: a few milliseconds.
_ALLOWANCE = 100_000
_COST_OF_AN_OBJECT = 10
_SHORT_ROW = 32


class Snapshot:
    def __init__(
        self,
        modules: Mapping[str, types.ModuleType],
        named: Callable[[], Iterable[str]] | None = None,
    ) -> None:
        """Without `named`, which gives the names in a pipeline, nothing is left out."""
        self._owners = {*modules, "__main__"}
        self._copies: dict[int, Any] = {}
        self._reductions: dict[int, tuple[Any, ...]] = {}
        self._seen: dict[int, object] = {}
        """Each original is kept, so that its id stays its own."""
        self._rows: list[tuple[list[Any], list[Any]]] = []
        """Originals and their copies that are not yet in `_copies`."""
        self._left: list[object] = []
        self._allowance = _ALLOWANCE if named else None
        self._globals = collections.defaultdict[str, list[object]](list)
        """Those that no code has named yet, while names are being followed."""
        spaces = {id(names): names for names in map(namespace, modules.values())}
        self._seen |= spaces
        self._copies |= {key: names.copy() for key, names in spaces.items()}
        roots = [self._copies[key] for key in spaces]
        self._walk([v for r in roots for n, v in r.items() if n not in _OF_THE_IMPORT])
        if named and self._left:
            for name, value in itertools.chain.from_iterable(map(dict.items, roots)):
                self._globals[name].append(value)
            seen, self._seen = self._seen, dict(spaces)
            self._allowance = None
            self._walk(self._look_up(named()))
            self._seen |= seen

    @functools.cached_property
    def missed(self) -> Mapping[int, object]:
        """By `id`, the objects that were left out, which the job may have changed."""
        self._index_rows()
        rest = Snapshot({})
        rest._owners = self._owners
        rest._seen = self._seen.copy()
        rest._walk(self._left)
        rest._index_rows()
        found = {*rest._copies, *rest._reductions} - self._seen.keys()
        return {key: rest._seen[key] for key in found}

    def container(self, container: Any) -> Any:
        """As it was, or else as it is."""
        self._index_rows()
        return self._copies.get(id(container), container)

    def attributes(self, kind: type) -> dict[str, Any]:
        kept: dict[str, Any] | None = self._copies.get(id(kind))
        return vars(kind).copy() if kept is None else kept

    def slots(self, instance: object) -> dict[str, Any]:
        """The values of those that are set."""
        slots = slots_of(type(instance))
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
        code = getattr(cached.__wrapped__, "__code__", None)
        if code is None or code.co_argcount or code.co_kwonlyargcount:
            return ()
        if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            return ()
        return (cached(),) if cached.cache_info().currsize else ()

    def _walk(self, level: list[Any]) -> None:
        while level:
            below: list[object] = []
            for kind, values in _by_kind(level):
                if issubclass(kind, _NOT_ENTERED) or "cython_function" in kind.__name__:
                    continue
                if kind is types.FunctionType and not self._globals:
                    values = list(filter(_has_state, values))
                values = self._affordable(kind, values)
                if self._keep_rows(kind, values):
                    continue
                fresh = dict(zip(map(id, values), values, strict=True))
                for key in fresh.keys() & self._seen.keys():
                    del fresh[key]
                if fresh:
                    self._seen |= fresh
                    below += self._visit(kind, fresh)
            level = below

    def _affordable(self, kind: type, values: list[Any]) -> list[Any]:
        """Those that the allowance covers. The others are left."""
        if self._allowance is None:
            return values
        if self._pickles_itself(kind):
            self._left += values
            return []
        sizes = _sizes(kind, values)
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
        if len(values) <= SMALL or not _is_container(kind):
            return False
        if sum(map(len, values)) > _SHORT_ROW * len(values):
            return False
        if _by_kind(gc.get_referents(*values)):
            return False
        self._rows.append((values, list(map(kind.copy, values))))
        return True

    def _index_rows(self) -> None:
        while self._rows:
            values, copies = self._rows.pop()
            self._seen.update(zip(map(id, values), values, strict=True))
            self._copies.update(zip(map(id, values), copies, strict=True))

    def _visit(self, kind: Any, fresh: dict[int, Any]) -> Iterable[object]:
        """Copies objects of one type, and returns what they refer to."""
        values = fresh.values()
        if _is_container(kind):
            return self._keep(fresh, kind.copy)
        if kind is types.FunctionType:
            return [part for function in values for part in self._parts(function)]
        if issubclass(kind, type):
            own = {key: value for key, value in fresh.items() if self._is_own(value)}
            bases = [value.__bases__ for value in own.values()]
            return [*bases, *self._keep(own, self.attributes)]
        if kind is types.CellType:
            return self._keep(fresh, self.contents)
        if kind is CACHED_FUNCTION:
            return [*self._keep(fresh, self.result), *map(vars, values)]
        below: list[object] = []
        if kind.__dictoffset__ < 0 and not _is_proxy(kind):
            # Such an instance keeps its attributes without a dictionary until it is
            # asked for one. Others would pickle differently for having been asked.
            with contextlib.suppress(Exception):
                below += map(namespace, values)
        has_slots = self._is_own(kind) and bool(slots_of(kind))
        if has_slots:
            self._keep(fresh, self.slots)
        is_buffer = issubclass(kind, _BUFFERS) or _is_array(kind)
        if has_slots or is_buffer or self._pickles_itself(kind):
            for key, value in fresh.items():
                # What cannot be pickled is found out if a worker comes to need it.
                with contextlib.suppress(Exception):
                    self._reductions[key] = _reduce(value)
        if _is_array(kind):
            # The garbage collector does not see into arrays.
            below += (
                value.ravel().tolist() for value in values if value.dtype.hasobject
            )
        return below + gc.get_referents(*values)

    def _keep(self, fresh: dict[int, Any], copy: Callable[[Any], Any]) -> list[object]:
        copies = list(map(copy, fresh.values()))
        self._copies.update(zip(fresh, copies, strict=True))
        return gc.get_referents(*copies)

    def _parts(self, function: types.FunctionType) -> Iterator[object]:
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        yield from function.__closure__ or ()
        if self._globals and function.__globals__.get("__name__") in self._owners:
            yield from self._look_up(_names(function.__code__))

    def _look_up(self, names: Iterable[str]) -> list[object]:
        wanted = set(names) - _OF_THE_IMPORT
        return [value for name in wanted for value in self._globals.pop(name, ())]

    def _is_own(self, kind: type) -> bool:
        module = vars(kind).get("__module__")
        return type(module) is str and module in self._owners

    def _pickles_itself(self, kind: type) -> bool:
        """By the user's code, which can take any time."""
        own = filter(self._is_own, kind.__mro__) if self._is_own(kind) else ()
        return not all(OWN_PICKLING.isdisjoint(vars(base)) for base in own)


def slots_of(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if type(slot) is types.MemberDescriptorType
    }


def _by_kind(values: list[Any]) -> Iterable[tuple[type, list[Any]]]:
    """Without the scalars."""
    # A metaclass can make its classes unhashable.
    with contextlib.suppress(TypeError):
        kinds = set(map(type, values))
        if kinds <= _SCALARS:
            return ()
        if len(kinds) == 1:
            return [(kinds.pop(), values)]
        kinds -= _SCALARS
        wanted = map(kinds.__contains__, map(type, values))
        values = list(itertools.compress(values, wanted))
    groups = collections.defaultdict[int, list[Any]](list)
    for kind, run in itertools.groupby(values, lambda value: id(type(value))):
        groups[kind] += run
    return [(type(group[0]), group) for group in groups.values()]


def _sizes(kind: type, values: list[Any]) -> list[int]:
    if _is_array(kind):
        return [value.size for value in values]
    for base in (dict, list, tuple, set, frozenset, collections.deque, bytearray):
        if issubclass(kind, base):
            return list(map(base.__len__, values))
    if issubclass(kind, _BUFFERS):
        return list(map(sys.getsizeof, values))
    return [0] * len(values)


def _is_container(kind: type) -> bool:
    return type(kind) is type and kind in CONTAINERS


def _is_proxy(kind: type) -> bool:
    """Whether a look at an instance could run code, such as a lazy connection's."""
    return any("__class__" in vars(base) for base in kind.__mro__[:-1])


def _is_array(kind: type) -> bool:
    return kind is getattr(sys.modules.get("numpy"), "ndarray", None)


def _reduce(value: Any) -> tuple[Any, ...]:
    if _is_array(type(value)) and value.flags.writeable:
        # Its reduction shares its memory.
        value = value.copy(order="K")
    parts = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    if isinstance(parts, str):
        return ()
    items = (part if part is None else list(part) for part in parts[3:5])
    return (*parts[:3], *items, *parts[5:])


def _has_state(function: types.FunctionType) -> bool:
    defaults = function.__defaults__ or function.__kwdefaults__
    return bool(defaults or function.__closure__ or vars(function))


def _names(code: types.CodeType) -> Iterator[str]:
    """With its strings, which it may hand to `getattr`."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):
            yield constant
