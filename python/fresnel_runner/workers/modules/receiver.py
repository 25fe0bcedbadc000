"""A worker's side: imports the user's modules, and makes them like the parent's."""

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import mmap
import os
import sys
import threading
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fresnel_runner.workers.modules import holders
from fresnel_runner.workers.modules.outline import Outline
from fresnel_runner.workers.modules.ownership import namespace
from fresnel_runner.workers.modules.pickling import Loader
from fresnel_runner.workers.modules.sender import NotCarried
from fresnel_runner.workers.modules.snapshot import Snapshot
from fresnel_runner.workers.parent import ModuleFinder, Parent


class Receiver(importlib.abc.MetaPathFinder):
    """As a finder, it also catches a module that is imported by a computed name."""

    def __init__(self, parent: Parent, files: Mapping[str, str | None]) -> None:
        self._parent = parent
        self._files = files
        self._thread = threading.local()
        """While a thread imports, `fresh` has the modules that are not yet changed."""
        self.after_import: Callable[[], None] = lambda: None

    def start(self) -> None:
        """Imports what the job may use now, while the job can still do without it."""
        sys.meta_path.insert(0, self)
        loaded = {name for name in sys.modules if self._files.get(name)}
        self._importing(lambda: self._thread.fresh.update(loaded), early=True)

    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname not in self._files:
            return None
        file = self._files[fullname]
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (finder.find_spec(fullname, path) for finder in others)
        spec = next(filter(None, specs), None)
        if spec is None or spec.origin != file:
            # The parent has another module of this name than the path would give.
            spec = ModuleFinder(self._parent).find_spec(fullname)
        spec = spec or importlib.machinery.ModuleSpec(fullname, None)
        spec.loader = _Watched(spec.loader, self._execute)
        return spec

    def _execute(self, name: str, run: Callable[[], None]) -> None:
        def execute() -> None:
            run()
            self._thread.fresh.add(name)

        if getattr(self._thread, "fresh", None) is not None:
            execute()
            return
        try:
            self._importing(execute, early=False)
        except NotCarried as error:
            raise RuntimeError(
                f"A worker process has come to import {name}, but {error} Import that "
                "module by its name in the pipeline's code, or use one worker."
            ) from None
        self.after_import()

    def _importing(self, begin: Callable[[], None], early: bool) -> None:
        """Changes nothing until all imports are done, since one may undo a change."""
        fresh: set[str] = set()
        self._thread.fresh = fresh
        try:
            begin()
            while True:
                if early and _import(self._parent.ask("used modules", list(fresh))):
                    continue
                if not fresh or self._change([n for n in self._files if n in fresh]):
                    return
        finally:
            self._thread.fresh = None

    def _change(self, names: list[str]) -> bool:
        """False if the changes needed more imports, and must be worked out again."""
        modules = {name: sys.modules.get(name) for name in names}
        plain = {n: m for n, m in modules.items() if isinstance(m, types.ModuleType)}
        outline = Outline(plain, Snapshot({}))
        question = (outline.modules, outline.nodes)
        answer, file = self._parent.ask_for_file("changes", question)
        if file is None:
            refusal, sharers = answer
            if _import(sharers):
                return False
            raise NotCarried(*refusal)
        with os.fdopen(file, "rb"):
            if _import(answer):
                return False
            # Other workers share this file's position.
            with mmap.mmap(file, 0, access=mmap.ACCESS_READ) as pickles:
                _apply(Loader(pickles, outline.objects), outline.objects)
        return True


def _import(names: Iterable[str]) -> bool:
    """Whether any was not imported yet."""
    missing = [name for name in names if name not in sys.modules]
    for name in missing:
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise NotCarried(name, f"importing it raised {error!r}.") from error
    return bool(missing)


def _apply(loader: Loader, objects: list[Any]) -> None:
    options, count = loader.load()
    for number, (*owners, name), value in options:
        # A part that a client makes on first use may not be here yet.
        with contextlib.suppress(KeyError, AttributeError):
            owner = objects[number]
            for part in owners:
                owner = namespace(owner)[part]
            namespace(owner)[name] = value
    updates = []
    for _ in range(count):
        number, paths, removed = loader.load()
        changed = {}
        for label, path in paths.items():
            try:
                changed[label] = loader.load()
            except Exception as error:
                raise NotCarried(path, f"unpickling it raised {error!r}.") from error
        updates.append((objects[number], changed, removed))
    for update in updates:
        holders.update(*update)


class _Watched(importlib.abc.Loader):
    """Stands in for a module's loader, if it has one, until the module runs."""

    def __init__(
        self, loader: Any, execute: Callable[[str, Callable[[], None]], None]
    ) -> None:
        self._loader = loader
        self._execute = execute

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        spec, loader = module.__spec__, self._loader
        if loader is None and spec.submodule_search_locations is not None:
            # Only Python can make the loader of a namespace package.
            spec.loader = None
            importlib.util.module_from_spec(spec)
            loader = spec.loader
        module.__loader__ = spec.loader = loader
        self._execute(spec.name, lambda: loader and loader.exec_module(module))
