"""Follows what objects refer to. It copies nothing, and runs none of their code.

It takes a level of nesting at a time, so that a large table costs a few calls into C.
"""

import collections
import contextlib
import functools
import gc
import inspect
import itertools
import logging
import threading
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from fresnel_runner.workers.modules import buffers
from fresnel_runner.workers.modules.kinds import is_defined_in
from fresnel_runner.workers.modules.ownership import namespace

CACHED_FUNCTION = type(functools.cache(len))
OF_THE_IMPORT = {"__builtins__", "__loader__", "__spec__"}

_SCALARS = {str, int, float, bool, bytes, type(None)}
# These lead to the rest of the process, and their contents are never copied.
_NOT_ENTERED = (
    *(types.ModuleType, types.CodeType, types.FrameType, types.GeneratorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *(logging.Logger, logging.Handler, threading.Thread),
)
_CAN_REFER = 1 << 14  # Py_TPFLAGS_HAVE_GC

Choose = Callable[[Any, list[Any]], Collection[Any]]
"""Is given objects of one type, and returns those to look inside."""


def walk(
    level: list[Any],
    owners: Collection[str],
    choose: Choose,
    look_up: Callable[[Iterable[str]], list[object]] | None = None,
) -> None:
    """`look_up` gives the globals for the names in the code of the modules `owners`."""
    while level:
        below: list[object] = []
        for kind, values in by_kind(level):
            if issubclass(kind, _NOT_ENTERED) or "cython_function" in kind.__name__:
                continue
            if not kind.__flags__ & _CAN_REFER and not buffers.is_buffer(kind):
                continue
            if issubclass(kind, type):
                values = [value for value in values if is_defined_in(value, owners)]
            elif kind is types.FunctionType and not look_up:
                values = list(filter(_has_state, values))
            chosen = choose(kind, values)
            below += _referents(kind, chosen)
            if look_up and kind is types.FunctionType:
                for function in chosen:
                    if function.__globals__.get("__name__") in owners:
                        below += look_up(_names(function.__code__))
        level = below


def unseen(values: list[Any], seen: dict[int, Any]) -> dict[int, Any]:
    """By `id`, those that were not in `seen`, and now are."""
    fresh = dict(zip(map(id, values), values, strict=True))
    for key in fresh.keys() & seen.keys():
        del fresh[key]
    seen |= fresh
    return fresh


def by_kind(values: list[Any]) -> Iterable[tuple[type, list[Any]]]:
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


def cached_result(cached: Any) -> tuple[object, ...]:
    """What a cached function without parameters has returned, if it has run."""
    code = getattr(cached.__wrapped__, "__code__", None)
    if code is None or code.co_argcount or code.co_kwonlyargcount:
        return ()
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return ()
    return (cached(),) if cached.cache_info().currsize else ()


def dicts(kind: type, values: Iterable[object]) -> list[object]:
    """Makes instances that keep their attributes without a dictionary move to one."""
    # Others would pickle differently for having been asked for theirs.
    if kind.__dictoffset__ < 0 and not _is_proxy(kind):
        with contextlib.suppress(Exception):
            return list(map(namespace, values))
    return []


def _referents(kind: type, values: Collection[Any]) -> list[object]:
    below: list[object] = []
    if kind is types.FunctionType:
        for value in values:
            below += (value.__defaults__, value.__kwdefaults__, vars(value))
            below += value.__closure__ or ()
        return below
    if issubclass(kind, type):
        for value in values:
            below += (*value.__bases__, *vars(value).values())
        return below
    if kind is CACHED_FUNCTION:
        for value in values:
            below += (*cached_result(value), vars(value))
        return below
    below += dicts(kind, values)
    if buffers.is_array(kind):
        # The garbage collector does not see into arrays.
        for value in values:
            below += buffers.objects_in(value)
    return below + gc.get_referents(*values)


def _is_proxy(kind: type) -> bool:
    """Whether a look at an instance could run code, such as a lazy connection's."""
    return any(
        "__class__" in names or type(names.get("__dict__")) is property
        for names in map(vars, kind.__mro__[:-1])
    )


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
