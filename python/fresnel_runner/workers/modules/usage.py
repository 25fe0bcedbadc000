"""Works out which of the user's modules a job may import, without running any of it.

A module that only the script uses is thus not imported again, and what it holds cannot
keep the job in one process.
"""

import base64
import bz2
import contextlib
import dis
import importlib.machinery
import importlib.util
import io
import itertools
import pickle
import re
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fresnel_runner.workers.modules.ownership import is_own_file

# How Beam writes a pickle into a pipeline: the header of bzip2, in Base64.
_PICKLE = re.compile(rb"QlpoOTFBWSZTW[A-Za-z0-9+/]+")
_IMPORTERS = {"import_module", "__import__", "modules"}


class Usage:
    def __init__(self, pipeline: bytes, files: Mapping[str, str | None]) -> None:
        """`files` has the file of each of the user's modules."""
        self._files = files
        self._imported: set[str] = set()
        """Words that may name a top-level module."""
        self._words: set[str] = set()
        """Words that may name a submodule."""
        self._definitions: set[str] = set()
        """The functions and classes that the pipeline refers to by name."""
        self._read: set[str] = set()
        for match in _PICKLE.finditer(pipeline):
            # What is missed here is carried when the worker comes to import it.
            with contextlib.suppress(Exception):
                whole = match[0] + b"A=="[len(match[0]) % 4 != 1 :]
                pickled = bz2.BZ2Decompressor().decompress(base64.b64decode(whole))
                _Scanner(pickled, self).load()

    def modules(self, loaded: Iterable[str]) -> list[str]:
        """Those that the pipeline, or the code of `loaded`, may import."""
        for name in loaded:
            self.note_module(name)
            self._read_module(name, self._files[name], is_loaded=True)
        return [name for name in self._files if self._is_named(name)]

    def names(self) -> set[str]:
        """The words by which the pipeline itself may reach a global."""
        return self._words | self._definitions

    def note_definition(self, module: str, name: str) -> None:
        self.note_module(module)
        self._definitions.update(name.split("."))

    def note_module(self, name: str) -> None:
        self._imported.add(name.partition(".")[0])
        self._words.update(name.split("."))

    def note_code(
        self, code: types.CodeType, package: str | None, imports_count: bool = True
    ) -> None:
        self._words.update(code.co_names)
        if imports_count and dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
            for name in _imports(code, package):
                self._note_import(name)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self.note_code(constant, package)
            elif isinstance(constant, str) and _IMPORTERS.intersection(code.co_names):
                self._note_import(constant)

    def _note_import(self, name: str) -> None:
        """A module that the script has not imported may import ones that it has."""
        self.note_module(name)
        folders = None
        for prefix in itertools.accumulate(name.split("."), "{}.{}".format):
            spec = None
            with contextlib.suppress(Exception):
                spec = importlib.machinery.PathFinder.find_spec(prefix, folders)
            if spec is None:
                return
            if prefix not in self._files and is_own_file(prefix, spec.origin or ""):
                self._read_module(prefix, spec.origin, is_loaded=False)
            folders = spec.submodule_search_locations or []

    def _read_module(self, name: str, file: str | None, is_loaded: bool) -> None:
        """The top level of one that the worker has loaded has done its imports."""
        if name in self._read or not file:
            return
        self._read.add(name)
        loader = importlib.machinery.SourceFileLoader(name, file)
        package = name if loader.is_package(name) else name.rpartition(".")[0]
        with contextlib.suppress(Exception):
            if code := loader.get_code(name):
                self.note_code(code, package, imports_count=not is_loaded)

    def _is_named(self, name: str) -> bool:
        package, *rest = name.split(".")
        return package in self._imported and self._words.issuperset(rest)


def _imports(code: types.CodeType, package: str | None) -> Iterator[str]:
    """With the names after `from ... import`, any of which may be a submodule."""
    steps = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (package or not level.argval):
            name = importlib.util.resolve_name(
                "." * level.argval + step.argval, package
            )
            yield name
            yield from (f"{name}.{member}" for member in members.argval or ())


class _Scanner(pickle.Unpickler):
    """Loads a pickle with `_Anything` for each class and function that it names."""

    def __init__(self, pickled: bytes, usage: Usage) -> None:
        super().__init__(io.BytesIO(pickled))
        self._usage = usage

    def find_class(self, module: str, name: str) -> Any:
        self._usage.note_definition(module, name)
        if "cloudpickle" in module and name == "_builtin_type":
            return lambda kind: self._code if kind == "CodeType" else _Anything
        return self._module if name in ("subimport", "_import_module") else _Anything

    def _code(self, *parts: Any) -> types.CodeType:
        code = types.CodeType(*parts)
        self._usage.note_code(code, None)
        return code

    def _module(self, name: str, *_: object) -> object:
        self._usage.note_module(name)
        return _Anything


class _Accepting(type):
    def _accept(cls, *_: object) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = add = _accept


class _Anything(metaclass=_Accepting):
    """Is its own instance, since a pickle may use what it has made as a class."""

    def __new__(cls, *_: object, **__: object) -> Any:
        return cls
