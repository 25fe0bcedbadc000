"""Reads and writes an exception's data without running any of its class's own code.

`copy` and `pickle` call the class with `args`, which many a constructor does not take.
"""

import contextlib
import types
from collections.abc import Sequence
from typing import Any

_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_NOT_DATA = ("__class__", "__dict__", "__weakref__", "__traceback__")
_UNSET = object()


def blank(kind: Any, message: str, members: Sequence[BaseException]) -> BaseException:
    """An instance with no data, but for what an exception group cannot be without."""
    compiled = kind
    while not isinstance(vars(compiled).get("__new__"), types.BuiltinFunctionType):
        compiled = compiled.__base__
    arguments = (message, members) if issubclass(kind, BaseExceptionGroup) else ()
    made: BaseException = compiled.__new__(kind, *arguments)
    return made


def group_parts(error: BaseException) -> tuple[str, Sequence[BaseException]]:
    """What `blank` needs to make one like it."""
    if isinstance(error, BaseExceptionGroup):
        return error.message, error.exceptions
    return "", ()


def read(error: BaseException) -> dict[str, Any]:
    """Its attributes, slots and built-in fields, such as `args` and `__cause__`."""
    fields = dict(vars(error))
    for name, descriptor in _descriptors(type(error)).items():
        if (value := _get(descriptor, error)) is not _UNSET:
            fields[name] = value
    return fields


def write(error: BaseException, fields: dict[str, Any]) -> None:
    descriptors = _descriptors(type(error))
    vars(error).update({n: v for n, v in fields.items() if n not in descriptors})
    # Setting `__cause__` also sets `__suppress_context__`.
    for name in sorted(descriptors.keys() & fields, key=lambda n: n != "__cause__"):
        # An unset field reads as None, but `OSError` prints one that is set to None.
        if _get(descriptors[name], error) is not fields[name]:
            with contextlib.suppress(AttributeError, TypeError):
                descriptors[name].__set__(error, fields[name])


def _descriptors(kind: type) -> dict[str, Any]:
    return {
        name: member
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, _DESCRIPTORS) and name not in _NOT_DATA
    }


def _get(descriptor: Any, error: BaseException) -> Any:
    try:
        return descriptor.__get__(error)
    except Exception:
        return _UNSET
