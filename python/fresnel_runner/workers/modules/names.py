"""Describes, alike in every process, the values that need no pickle to be compared."""

import hashlib
import sys
import types
from collections.abc import Collection, Hashable
from typing import Any

from fresnel_runner.workers.modules.ownership import namespace

# A longer text is compared by its hash, so that it is not sent without need.
_SHORT = 1000


def is_scalar(value: Any) -> bool:
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) <= _SHORT
    return value is None or kind is int or kind is bool or kind is float


def title(value: object) -> tuple[str, str]:
    """The module and the name of a class or function."""
    return str(getattr(value, "__module__", "")), getattr(value, "__qualname__", "")


def home(function: types.FunctionType) -> str | None:
    """The module whose globals it uses, unless that is `__main__` or a copy."""
    name = function.__globals__.get("__name__")
    module = sys.modules.get(name) if name and name != "__main__" else None
    return name if module and namespace(module) is function.__globals__ else None


def is_importable(value: object) -> bool:
    module, name = title(value)
    found: object = sys.modules.get(module) if module != "__main__" else None
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is value


def module_name(value: object) -> str | None:
    """The name that imports `value`, if it is such a module."""
    if not issubclass(type(value), types.ModuleType):
        return None
    name: str = namespace(value).get("__name__", "")
    return name if sys.modules.get(name) is value else None


def token(value: Any, modules: Collection[str]) -> tuple[Hashable, ...] | None:
    """Stands for a scalar, code, a module, or a definition from outside `modules`."""
    kind = type(value)
    if is_scalar(value):
        return (kind.__name__, repr(value) if kind is float else value)
    if kind is types.CodeType:
        return ("code", hashlib.sha256(_shape(value).encode()).digest())
    if name := module_name(value):
        return ("module", name)
    is_definition = kind is types.FunctionType or issubclass(kind, type)
    if is_definition and title(value)[0] not in modules and is_importable(value):
        return ("definition", *title(value))
    return None


def _shape(part: object) -> str:
    if isinstance(part, types.CodeType):
        constants = [_shape(constant) for constant in part.co_consts]
        return ascii((part.co_code, part.co_names, part.co_varnames, constants))
    if isinstance(part, frozenset):
        return str(sorted(map(_shape, part)))
    return hex(part) if type(part) is int else ascii(part)


def library_global(value: object) -> tuple[str, str] | None:
    """Where a library keeps `value`, if it is one of a kind, as `os.environ` is."""
    module = title(type(value))[0]
    for place in ("sys", module, module.partition(".")[0]):
        if found := sys.modules.get(place):
            for name, other in namespace(found).copy().items():
                if other is value and not name.startswith(("_", "last_")):
                    return place, name
    return None
