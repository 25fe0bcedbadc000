"""The objects that a worker changes in place: what each kind holds, and how to set it.

They are modules, classes, functions, cells, plain instances and small containers.
"""

import abc
import argparse
import collections
import contextlib
import types
import typing
from collections.abc import Collection, Hashable, Iterator
from typing import Any

from fresnel_runner.workers.modules.kinds import (
    MAPPINGS,
    OWN_PICKLING,
    SEQUENCES,
    slots_of,
)
from fresnel_runner.workers.modules.names import home, is_scalar, title
from fresnel_runner.workers.modules.ownership import namespace
from fresnel_runner.workers.modules.references import CACHED_FUNCTION
from fresnel_runner.workers.modules.snapshot import Snapshot

Members = dict[Hashable, Any]
"""By labels that mean the same in every process. An attribute's label is its name."""

_PLAIN_BASES = (
    object,
    abc.ABC,
    typing.Generic,
    typing.Protocol,
    types.SimpleNamespace,
    argparse.Namespace,
)
_METHODS = (types.FunctionType, staticmethod, classmethod, property)
_FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")
_SET_BY_PYTHON = {
    *("__builtins__", "__cached__", "__file__", "__loader__", "__package__"),
    *("__path__", "__spec__", "__warningregistry__", "__firstlineno__", "_abc_impl"),
    *("__annotations__", "__annotate__", "__annotate_func__"),
}


def is_container(value: object) -> bool:
    kind = type(value)
    return type(kind) is type and (kind in MAPPINGS or kind in SEQUENCES)


def identity(value: Any, modules: Collection[str]) -> Hashable | None:
    """What another holder must share to be made into this one. None if it is none."""
    kind = type(value)
    if issubclass(kind, type):
        return ("class", title(value)) if title(value)[0] in modules else None
    if kind is types.FunctionType:
        code = value.__code__
        place = (code.co_qualname, code.co_firstlineno, code.co_freevars)
        return ("function", home(value), title(value), place)
    if kind is CACHED_FUNCTION:
        return ("cache", title(value), value.cache_info().maxsize)
    if kind is collections.deque:
        return (title(kind), value.maxlen)
    if is_container(value) or kind is types.CellType or _is_plain(kind, modules):
        return title(kind)
    return None


def _is_plain(kind: type, modules: Collection[str]) -> bool:
    """Whether an instance is no more than its attributes, and can change as a key."""
    hasher: object = kind.__hash__
    bases = [base for base in kind.__mro__ if base not in _PLAIN_BASES]
    return (
        kind is not object
        and (hasher is None or hasher is object.__hash__)
        and all(title(base)[0] in modules for base in bases)
        and all(OWN_PICKLING.isdisjoint(vars(base)) for base in bases)
    )


def members(holder: Any, snapshot: Snapshot) -> Members:
    kind = type(holder)
    if issubclass(kind, type):
        attributes = snapshot.attributes(holder).items()
        return {n: v for n, v in attributes if _is_users_attribute(holder, n, v)}
    if kind is types.CellType:
        return dict(zip(["cell_contents"], snapshot.contents(holder), strict=False))
    if is_container(holder):
        return dict(_items(snapshot.container(holder).copy()))
    found: Members = {}
    with contextlib.suppress(AttributeError):
        found |= snapshot.container(namespace(holder))
    if issubclass(kind, types.ModuleType):
        return {n: v for n, v in found.items() if _is_users_global(found, n, v)}
    if kind is types.FunctionType:
        found |= {part: getattr(holder, part) for part in _FUNCTION_PARTS}
        if holder.__code__.co_filename.startswith("<"):
            # Generated code may hold a hash, on which this process's sets rely.
            del found["__code__"]
        cells = enumerate(holder.__closure__ or ())
        return found | {("cell", index): cell for index, cell in cells}
    return found | snapshot.slots(holder)


def _items(container: Any) -> Iterator[tuple[Hashable, object]]:
    if type(container) in SEQUENCES:
        yield from ((("item", index), item) for index, item in enumerate(container))
        return
    for index, (key, value) in enumerate(container.items()):
        yield ("key", index), key
        yield ("item", key) if type(key) in (str, int) else ("value", index), value
    if type(container) is collections.defaultdict:
        yield "default_factory", container.default_factory


def _is_users_global(names: Members, name: Hashable, value: object) -> bool:
    if issubclass(type(value), types.ModuleType):
        # A package has the submodules that its own process has imported.
        return namespace(value).get("__name__") != f"{names['__name__']}.{name}"
    return name not in _SET_BY_PYTHON


def _is_users_attribute(kind: type, name: str, value: object) -> bool:
    """Leaves out the tables that dataclasses, enums and the like keep about a class."""
    if name in _SET_BY_PYTHON:
        return False
    if is_scalar(value) or issubclass(type(value), _METHODS):
        return True
    return not name.startswith("__" if type(kind) in (type, abc.ABCMeta) else "_")


def update(holder: Any, changed: Members, removed: list[Any]) -> None:
    """A container is given all of its members. No `__setattr__` of the user's runs."""
    if is_container(holder):
        _refill(holder, changed)
        return
    kind = type(holder)
    setter: Any = type if issubclass(kind, type) else object
    special = {*slots_of(kind), *_FUNCTION_PARTS}
    in_dict = not issubclass(kind, type | types.CellType)
    for name in removed:
        if in_dict and name not in special:
            del namespace(holder)[name]
        else:
            setter.__delattr__(holder, name)
    for name, value in changed.items():
        if isinstance(name, tuple):
            # A function cannot be given another cell.
            holder.__closure__[name[1]].cell_contents = value.cell_contents
        elif in_dict and name not in special:
            namespace(holder)[typing.cast(str, name)] = value
        else:
            setter.__setattr__(holder, name, value)


def _refill(container: Any, all_members: Members) -> None:
    values = list(all_members.values())
    container.clear()
    if type(container) in SEQUENCES:
        container.extend(values)
        return
    if type(container) is collections.defaultdict:
        container.default_factory = values.pop()
    for key, value in zip(values[::2], values[1::2], strict=True):
        container[key] = value
