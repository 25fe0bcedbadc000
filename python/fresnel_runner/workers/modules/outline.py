"""Numbers the objects that some modules hold, and describes each for comparison."""

import contextlib
import dataclasses
import sys
import types
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from fresnel_runner.workers.modules import holders, names
from fresnel_runner.workers.modules.ownership import namespace
from fresnel_runner.workers.modules.pickling import Digest, digest, is_random
from fresnel_runner.workers.modules.references import CACHED_FUNCTION
from fresnel_runner.workers.modules.snapshot import SMALL, Snapshot

# Once an outline has this many objects, containers and instances are hashed whole.
_MOST_OBJECTS = 50_000
_OPTION_DEPTH = 3
_MODULES_OF_CONTAINERS = {"argparse", "collections", "functools", "queue", "weakref"}

Reference = int | tuple[Hashable, ...]
"""An object's number, or the token of a value that needs none."""


@dataclasses.dataclass
class Node:
    identity: Hashable
    """Two objects with different identities are never the same one."""
    members: dict[Hashable, Reference] = dataclasses.field(default_factory=dict)
    digest: Digest | None = None
    """For an object that is no holder, and so is either kept or replaced whole."""
    options: dict[tuple[str, ...], Any] | None = None
    """For a library's object, which may not pickle: its plain attributes."""


class Outline:
    """The modules come first, in their order."""

    def __init__(
        self, modules: Mapping[str, types.ModuleType], snapshot: Snapshot
    ) -> None:
        self.modules = list(modules)
        self.objects: list[Any] = list(modules.values())
        self.nodes = [Node(name) for name in modules]
        self.members: dict[int, holders.Members] = {}
        self.library_globals: dict[int, tuple[str, str]] = {}
        self.results: dict[int, object] = {}
        """By `id`, for the cached functions whose result is worth a copy."""
        self._names = frozenset(modules)
        self._snapshot = snapshot
        self._numbers: dict[int, int] = {}
        self._system = {id(value) for value in vars(sys).copy().values()}
        self._built_in: set[int] = set()
        """What a library has built a class from, such as the table of a model."""
        for number, node in enumerate(self.nodes):
            if node.digest is None:
                self._open(number, node)
        for value, node in zip(self.objects, self.nodes, strict=True):
            if node.digest is not None and id(value) not in self.library_globals:
                node.digest = digest(value, snapshot, self._names, self._numbers)
                if self._is_client(value):
                    node.options = dict(_options(value, ()))
                    node.digest.is_partial |= id(value) in self._built_in

    def _open(self, number: int, node: Node) -> None:
        holder = self.objects[number]
        found = self.members[number] = holders.members(holder, self._snapshot)
        node.members = {label: self._refer(value) for label, value in found.items()}
        if issubclass(type(holder), type):
            attributes = self._snapshot.attributes(holder).items()
            self._built_in |= {id(v) for name, v in attributes if name not in found}

    def _is_client(self, value: object) -> bool:
        """Whether it is a library's, and does more than hold the user's values."""
        kind = type(value)
        module = names.title(kind)[0]
        if module in self._names or module in _MODULES_OF_CONTAINERS:
            return False
        if issubclass(kind, dict | list | set | tuple):
            return False
        return bool(_attributes(value)) or bool(getattr(kind, "__slots__", ()))

    def note_results(self) -> None:
        """A result that is or holds a client is better made again by the worker."""
        for value in self.objects:
            if type(value) is CACHED_FUNCTION:
                for result in self._snapshot.result(value):
                    found = digest(result, self._snapshot, self._names, self._numbers)
                    if not (found.is_partial or found.locks or is_random(result)):
                        self.results[id(value)] = result

    def _refer(self, value: Any) -> Reference:
        if id(value) in self._numbers:
            return self._numbers[id(value)]
        if token := names.token(value, self._names):
            return token
        self._numbers[id(value)] = len(self.nodes)
        self.objects.append(value)
        self.nodes.append(self._node(value))
        return len(self.nodes) - 1

    def _node(self, value: Any) -> Node:
        identity = holders.identity(value, self._names)
        if identity is None or id(value) in self._system:
            place = names.library_global(value)
            if place and place[0] not in self._names and type(value) is not tuple:
                self.library_globals[id(value)] = place
                return Node(place, digest=Digest(b"library"))
        if identity is None or self._is_too_much(value):
            return Node(("whole", names.title(type(value))), digest=Digest())
        return Node(identity)

    def _is_too_much(self, value: Any) -> bool:
        if holders.is_container(value) and len(self._snapshot.container(value)) > SMALL:
            return True
        is_code = issubclass(type(value), type | types.FunctionType | types.CellType)
        return len(self.nodes) > _MOST_OBJECTS and not is_code


def _attributes(value: object) -> dict[str, Any]:
    if not issubclass(type(value), type | types.ModuleType | types.FunctionType):
        with contextlib.suppress(AttributeError):
            return dict(namespace(value))
    return {}


def _options(
    value: object, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A private number or flag is left out, since it may be a file's or a thread's."""
    if names.title(type(value))[0].partition(".")[0] in sys.stdlib_module_names:
        return
    for name, attribute in _attributes(value).items():
        is_public = not name.startswith("_")
        if type(attribute) in (str, float) or (is_public and _is_data(attribute, 0)):
            yield (*path, name), attribute
        elif len(path) + 1 < _OPTION_DEPTH:
            yield from _options(attribute, (*path, name))


def _is_data(value: Any, depth: int) -> bool:
    if type(value) is dict:
        value = [*value, *value.values()]
    if type(value) in (list, tuple, set):
        is_small = len(value) <= SMALL and depth < _OPTION_DEPTH
        return is_small and all(_is_data(item, depth + 1) for item in list(value))
    return names.is_scalar(value)
