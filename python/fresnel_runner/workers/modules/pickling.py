"""Pickles the values in the user's modules, to copy them or only to compare them."""

import concurrent.futures
import dataclasses
import functools
import hashlib
import importlib
import io
import marshal
import multiprocessing.connection
import pickle
import random
import subprocess
import sys
import threading
import types
import typing
import weakref
from collections.abc import Collection, Mapping
from typing import Any

from fresnel_runner.internals.pickling import Pickler
from fresnel_runner.workers.modules import names
from fresnel_runner.workers.modules.guard import Guard
from fresnel_runner.workers.modules.kinds import CONTAINERS
from fresnel_runner.workers.modules.ownership import is_own
from fresnel_runner.workers.modules.references import CACHED_FUNCTION
from fresnel_runner.workers.modules.snapshot import Snapshot

_LOCKS = {type(threading.Lock()), type(threading.RLock())}
# Some of these would pickle, but the copy would not work.
_BOUND_TO_A_PROCESS = (
    io.TextIOWrapper,
    threading.Thread,
    subprocess.Popen,
    multiprocessing.connection.Connection,
)
# These hold nothing that the threads of a worker could see.
_INTERCHANGEABLE = (threading.local, concurrent.futures.Executor)
_FUNCTION_STATE = (
    *("__module__", "__name__", "__qualname__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)


def is_mock(value: object) -> bool:
    mock = sys.modules.get("unittest.mock")
    return mock is not None and issubclass(type(value), mock.NonCallableMock)


def is_random(value: object) -> bool:
    kinds: tuple[type, ...] = (random.Random,)
    if numpy := sys.modules.get("numpy.random"):
        kinds += (numpy.Generator, numpy.RandomState, numpy.BitGenerator)
    return issubclass(type(value), kinds)


class _Pickler(Pickler):
    """Keeps a module's functions on that module's globals, where Beam copies those."""

    def __init__(self, file: Any, snapshot: Snapshot, modules: Collection[str]) -> None:
        super().__init__(file)
        self._snapshot = snapshot
        self._modules = modules

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if name := names.module_name(value):
            return importlib.import_module, (name,)
        if kind is types.FunctionType and not names.token(value, self._modules):
            return self._reduce_function(value)
        if kind is types.CellType:
            contents = self._snapshot.contents(value)
            return _new_cell, (), contents, None, None, _fill_cell
        if kind is CACHED_FUNCTION and self._is_defined_here(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if kind is weakref.WeakKeyDictionary or kind is weakref.WeakValueDictionary:
            return kind, (), None, None, iter(list(value.items()))
        if kind is functools.cached_property:
            return kind, (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        if reduced is NotImplemented and kind not in self.dispatch_table:
            return self._snapshot.reduction(value) or NotImplemented
        return reduced

    def _is_defined_here(self, value: object) -> bool:
        return names.title(value)[0] in self._modules or not names.is_importable(value)

    def _reduce_function(self, function: types.FunctionType) -> Any:
        module = names.home(function)
        if module is None:
            return self._dynamic_function_reduce(function)
        parts = (marshal.dumps(function.__code__), module, function.__closure__)
        state = {name: getattr(function, name) for name in _FUNCTION_STATE}
        return _new_function, parts, state, None, None, _set_attributes


class Copier(_Pickler):
    """Writes a number in place of each object that the worker already has."""

    def __init__(
        self,
        file: Any,
        snapshot: Snapshot,
        guard: Guard,
        modules: Collection[str],
        numbers: Mapping[int, int],
        locks: Collection[int],
        library_globals: Mapping[int, tuple[str, str]],
        results: Mapping[int, object],
        refused: Mapping[int, str],
    ) -> None:
        """The last five are by `id`. Only `locks` may be replaced with new ones."""
        super().__init__(file, snapshot, modules)
        self._numbers = numbers
        self._guard = guard
        self._locks = locks
        self._library_globals = library_globals
        self._results = results
        self._refused = refused
        self.modules_named: set[str] = set()

    def persistent_id(self, value: object) -> object:
        if (number := self._numbers.get(id(value))) is not None:
            return number
        self._guard.admit(value)
        kind = type(value)
        if type(kind) is type and kind in CONTAINERS:
            as_it_was = self._snapshot.container(value)
            return None if as_it_was is value else as_it_was
        return None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._library_globals:
            return _global, self._library_globals[id(value)]
        if id(value) in self._results:
            parameters = value.cache_parameters()
            return _primed, (value.__wrapped__, parameters, self._results[id(value)])
        if id(value) in self._refused:
            raise pickle.PicklingError(self._refused[id(value)])
        if type(kind) is type and kind in _LOCKS:
            # Beam would make a new one, which keeps out no thread of another process.
            if id(value) not in self._locks:
                raise pickle.PicklingError("a lock holds in one process only.")
            return _new_lock, (kind is not type(threading.Lock()),)
        if is_mock(value) or issubclass(kind, _BOUND_TO_A_PROCESS):
            if place := names.library_global(value):
                return _global, place
            raise pickle.PicklingError(f"cannot pickle {kind.__name__!r} object")
        if kind is types.FunctionType:
            self.modules_named |= {names.title(value)[0], names.home(value) or ""}
        elif issubclass(kind, type):
            self.modules_named.add(names.title(value)[0])
            if names.title(value)[0] in self._modules:
                # The worker's import did not make it, so its name would not find it.
                return self.reduce_by_value(value)
        elif name := names.module_name(value):
            self.modules_named.add(name)
        return super().reducer_override(value)


class Loader(pickle.Unpickler):
    """Reads what a `Copier` wrote."""

    def __init__(self, file: Any, objects: list[object]) -> None:
        super().__init__(file)
        self._objects = objects

    def persistent_load(self, reference: object) -> object:
        return self._objects[reference] if isinstance(reference, int) else reference


@dataclasses.dataclass
class Digest:
    hash: bytes = b""
    links: list[int] = dataclasses.field(default_factory=list)
    """The numbered objects inside, which the hash leaves out."""
    locks: list[int] = dataclasses.field(default_factory=list)
    is_partial: bool = False
    """Whether there is something inside of which only the type can be seen."""


def digest(
    value: object,
    snapshot: Snapshot,
    modules: Collection[str],
    numbers: Mapping[int, int],
) -> Digest:
    """Equal for equal values in most cases, and computed without holding a pickle."""
    hasher = hashlib.sha256()
    sink = types.SimpleNamespace(write=lambda data: hasher.update(_flat(data)))
    pickler = _Digester(sink, snapshot, modules, numbers, value)
    try:
        pickler.dump(value)
        pickler.found.hash = hasher.digest()
    except Exception:
        pickler.found.is_partial = True
    return pickler.found


def _flat(data: Any) -> Any:
    return data.raw() if isinstance(data, pickle.PickleBuffer) else data


class _Digester(_Pickler):
    """What it writes is never loaded, so `tuple` stands for any constructor."""

    def __init__(
        self,
        file: Any,
        snapshot: Snapshot,
        modules: Collection[str],
        numbers: Mapping[int, int],
        root: object,
    ) -> None:
        super().__init__(file, snapshot, modules)
        self._numbers = numbers
        self._root = root
        self.found = Digest()

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if kind is str or kind is int:
            return None
        if id(value) in self._numbers and value is not self._root:
            self.found.links.append(self._numbers[id(value)])
            return 0
        if kind is set or kind is frozenset:
            members = self._snapshot.container(value)
            # The order of strings in a set differs between processes.
            if all(type(member) is str for member in members):
                return (kind is set, sorted(members))
        if type(kind) is type and kind in CONTAINERS:
            return self._snapshot.container(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is tuple:
            return NotImplemented
        if issubclass(kind, type) or kind is typing.TypeVar:
            return tuple, (str((*names.title(value), value.__name__)),)
        if token := names.token(value, self._modules):
            return tuple, (str(token),)
        if kind is types.FunctionType:
            state = (value.__defaults__, value.__kwdefaults__, vars(value))
            return tuple, (value.__code__,), (*state, value.__closure__)
        if type(kind) is type and kind in _LOCKS:
            self.found.locks.append(id(value))
            return tuple, (kind,)
        if is_random(value) or _is_field(kind):
            return tuple, (kind,)
        if issubclass(kind, _INTERCHANGEABLE):
            self.found.is_partial |= value is not self._root
            return tuple, (kind,)
        try:
            return self._reduce(value)
        except Exception:
            self.found.is_partial = True
            return tuple, (kind, _visible_state(value))

    def _reduce(self, value: Any) -> Any:
        kind = type(value)
        if is_mock(value) or issubclass(kind, _BOUND_TO_A_PROCESS):
            raise pickle.PicklingError
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            reducer = self.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(self.proto)
        if isinstance(reduced, str):
            return tuple, (kind, names.title(value)[0], reduced)
        # Under its own name, `copyreg.__newobj__` would be checked against the class.
        return tuple, reduced[:2], *reduced[2:5]


def _is_field(kind: type) -> bool:
    """A library's descriptor fills its caches with use, and works only in place."""
    module = names.title(kind)[0]
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return hasattr(kind, "__set__") and not is_standard and not is_own(module)


def _visible_state(value: Any) -> object:
    sqlite = sys.modules.get("sqlite3")
    if sqlite and issubclass(type(value), sqlite.Connection):
        try:
            return value.total_changes, value.row_factory
        except sqlite.Error:
            return "closed"
    return value.closed if issubclass(type(value), io.IOBase) else None


def _new_function(code: bytes, module: str, cells: Any) -> types.FunctionType:
    scope = vars(importlib.import_module(module))
    return types.FunctionType(marshal.loads(code), scope, closure=cells)


def _set_attributes(value: object, attributes: dict[str, object]) -> None:
    for name, attribute in attributes.items():
        setattr(value, name, attribute)


def _new_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(cell: types.CellType, contents: tuple[object, ...]) -> None:
    if contents:
        (cell.cell_contents,) = contents


def _new_lock(is_reentrant: bool) -> object:
    return threading.RLock() if is_reentrant else threading.Lock()


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _primed(function: Any, parameters: dict[str, Any], result: object) -> object:
    waiting = [result]

    @functools.lru_cache(**parameters)
    def cached() -> object:
        return waiting.pop() if waiting else function()

    cached()
    return functools.update_wrapper(cached, function)


def _global(module: str, name: str) -> object:
    return getattr(importlib.import_module(module), name)
