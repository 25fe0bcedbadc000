"""Tells the user's own modules from the standard library and installed packages."""

import contextlib
import functools
import json
import os
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

_NEVER = {"__main__", "__mp_main__", "apache_beam", "fresnel_runner"}
_SITE_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.dirname(sysconfig.__file__) + os.sep


def own_modules() -> dict[str, types.ModuleType]:
    """In the order of their imports. One that is still being imported is left out.

    That one has started the job, and would start it again in every worker.
    """
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), types.ModuleType)
        and _is_own(name, namespace(module))
    }


def namespace(module: object) -> dict[str, Any]:
    """`vars`, without waking a module that loads lazily."""
    names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return names


def _is_own(name: str, names: dict[str, Any]) -> bool:
    if names.get("__name__") != name:
        return False
    spec = names.get("__spec__")
    file = names.get("__file__")
    if isinstance(file, str):
        return is_own_file(name, file) and not getattr(spec, "_initializing", False)
    if name.partition(".")[0] in _NEVER:
        return False
    if spec is not None:
        with contextlib.suppress(Exception):
            files = (os.path.join(f, "__init__.py") for f in names.get("__path__", ()))
            return any(is_own_file(name, file) for file in files)
        return False
    # The program has made it. Compiled libraries make some too, to talk to each other.
    return "." not in name and not name.startswith(("_", "cython_", "swig_"))


@functools.cache
def is_own_file(name: str, file: str) -> bool:
    package = name.partition(".")[0]
    if package in _NEVER or not file.endswith((".py", ".pyc")):
        return False
    parts = file.split(os.sep)
    if sites := [index for index, part in enumerate(parts) if part in _SITE_FOLDERS]:
        return package in _built_from_folders(os.sep.join(parts[: sites[-1] + 1]))
    if file.startswith(_STANDARD_LIBRARY):
        return False
    depth = name.count(".") + 1 + parts[-1].startswith("__init__.")
    return package not in _installed_in(os.sep.join(parts[:-depth]))


@functools.cache
def _built_from_folders(site: str) -> set[str]:
    """The packages that `pip install .` has put there."""
    packages: set[str] = set()
    for origin in Path(site).glob("*.dist-info/direct_url.json"):
        with contextlib.suppress(OSError, ValueError):
            # Conda builds everything from folders.
            by_conda = origin.with_name("INSTALLER").read_text().strip() == "conda"
            if "dir_info" in json.loads(origin.read_bytes()) and not by_conda:
                packages |= _packages(origin.with_name("RECORD"))
    return packages


@functools.cache
def _installed_in(folder: str) -> set[str]:
    """The packages that `pip install --target` has put there."""
    packages: set[str] = set()
    with contextlib.suppress(OSError, ValueError):
        for record in Path(folder).glob("*.dist-info/RECORD"):
            packages |= _packages(record)
    return packages - _built_from_folders(folder)


def _packages(record: Path) -> set[str]:
    lines = record.read_text().splitlines()
    return {line.partition("/")[0].partition(".")[0] for line in lines}
