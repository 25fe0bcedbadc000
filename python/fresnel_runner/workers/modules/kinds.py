"""Tells from a class alone how its instances pickle, and whose class it is."""

import collections
import sys
import types
from collections.abc import Collection
from typing import Any

MAPPINGS = {dict, collections.defaultdict, collections.OrderedDict, collections.Counter}
SEQUENCES = {list, collections.deque}
CONTAINERS = MAPPINGS | SEQUENCES | {set, bytearray}
OWN_PICKLING = {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}

# What `__reduce_ex__` may call.
_HOOKS = {
    *("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__class__"),
    *("__getnewargs_ex__", "__getattr__", "__getattribute__", "__iter__", "items"),
}
_COMPILED = (
    *(types.WrapperDescriptorType, types.MethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)


def is_defined_in(kind: type, modules: Collection[str]) -> bool:
    module = vars(kind).get("__module__")
    return type(module) is str and module in modules


def is_of_a_library(kind: type, owners: Collection[str]) -> bool:
    """The standard library's objects mostly hold the user's values."""
    module = vars(kind).get("__module__")
    if type(module) is not str or module in owners or issubclass(kind, type):
        return False
    return module.partition(".")[0] not in sys.stdlib_module_names


def is_more_than_a_dict(kind: type, owners: Collection[str]) -> bool:
    """Whether a copy of an instance's `__dict__` would not say how it pickles."""
    if issubclass(kind, tuple(CONTAINERS)):
        return not is_container_class(kind)
    if not is_defined_in(kind, owners) or issubclass(kind, type):
        return False
    own = (base for base in kind.__mro__ if is_defined_in(base, owners))
    return bool(slots_of(kind)) or any(OWN_PICKLING & vars(b).keys() for b in own)


def slots_of(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if type(slot) is types.MemberDescriptorType
    }


def has_hooks(kind: type) -> bool:
    """Whether to pickle an instance would run its class's Python code."""
    names = _HOOKS | slots_of(kind).keys()
    return any(
        type(attributes[name]) not in _COMPILED
        for attributes in map(vars, kind.__mro__)
        for name in names & attributes.keys()
    )


def is_container_class(kind: type) -> bool:
    return type(kind) is type and kind in CONTAINERS and kind is not bytearray
