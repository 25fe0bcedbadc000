"""Finds the names that the user's program may assign to once its imports are done.

Two connections look alike from outside. If the program can have put one in the place of
the one that the import made, then a worker's own import may not be a copy of it.
"""

import ast
import contextlib
import linecache
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_SETTERS = {"setattr", "setitem", "patch", "object"}
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__", "__init_subclass__"}


class Assignments:
    def __init__(self, files: Iterable[str]) -> None:
        """`files` are the modules'. The script and a notebook's cells are added."""
        script = getattr(sys.modules["__main__"], "__file__", None)
        cells = (e for e in linecache.cache.copy().values() if len(e) == 4)
        self._scripts = ["".join(cell[2]) for cell in cells if cell[1] is None]
        self._scripts += _read([script] if script else [])
        self._modules = list(_read(files))
        self._found: dict[str, set[str]] = {}

    def has(self, name: str, in_instance: bool) -> bool:
        wanted = {name, f"self.{name}"} if in_instance else {name}
        return any(
            name in source and not wanted.isdisjoint(self._targets(source, is_script))
            for is_script, sources in ((True, self._scripts), (False, self._modules))
            for source in sources
        )

    def _targets(self, source: str, is_script: bool) -> set[str]:
        if source not in self._found:
            self._found[source] = set()
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                self._found[source] = set(_assigned(ast.parse(source), is_script))
        return self._found[source]


def _read(files: Iterable[str]) -> Iterator[str]:
    for file in files:
        with contextlib.suppress(OSError):
            yield Path(file).read_text(errors="replace")


def _assigned(node: ast.AST, counts: bool) -> Iterator[str]:
    """A module's top level does not count, since the worker's import runs it too."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        counts = node.name not in _CONSTRUCTORS
    if counts:
        yield from _targets_of(node)
    for child in ast.iter_child_nodes(node):
        yield from _assigned(child, counts)


def _targets_of(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Global(names) | ast.Nonlocal(names):
            yield from names
        case ast.Attribute(ast.Name("self"), name, ast.Store()):
            yield f"self.{name}"
        case ast.Attribute(_, name, ast.Store()):
            yield name
        case ast.Subscript(_, ast.Constant(str(key)), ast.Store()):
            yield key
        case ast.Call(ast.Name(setter) | ast.Attribute(_, setter), arguments):
            for argument in arguments if setter in _SETTERS else ():
                if isinstance(argument, ast.Constant):
                    yield str(argument.value).rpartition(".")[2]
