"""Changes the modules beside it between jobs.

Usage: set_modules.py FOLDER PROCESSES, where that is 2 unless there is one core.
"""

import collections
import functools
import importlib
import importlib.util
import json
import sys
import threading
import types
from typing import Any

import clients
import config
import dependent
import large
import lazy
import script_only
from carried_jobs import FOLDER, exit_on_a_warning, job

exit_on_a_warning()
script_only.HANDLE = threading.Lock()
changed: Any = config

changed.RATE = 100
changed.TABLE["limits"]["daily"] = 9
changed.TABLE["names"].append("b")
changed.TAGS.add("y")
changed.PAIR[1].append(3)
changed.ARRAY[1] = 7
changed.ADDED = "new"
del changed.DOOMED
changed.put(5)
changed.settings().size = 3
run = config.RUN
job(
    "globals",
    lambda: {
        "rebound": changed.RATE,
        "changed": changed.TABLE,
        "set": sorted(changed.TAGS),
        "in a tuple": changed.PAIR,
        "array": changed.ARRAY.tolist(),
        "added": changed.ADDED,
        "deleted": hasattr(changed, "DOOMED"),
        "copied before the change": dependent.RATE,
        "in a closure": changed.take(),
        "cached": changed.settings().size,
        "made by the import": run == changed.RUN,
    },
)


class Outer:
    rate = 1

    class Inner:
        rate = 1


changed.Rules.rate = 2
changed.Rules.Inner.rate = 3
del changed.Rules.doomed
changed.SERVICE.name = "live"
changed.SLOTTED.size = 4
changed.FROZEN = config.Frozen(6)
vars(config)["Later"] = collections.namedtuple("Later", "left right", module="config")
Outer.rate, Outer.Inner.rate = 8, 9
job(
    "classes",
    lambda: {
        "class": changed.Rules.rate,
        "nested": changed.Rules.Inner.rate,
        "inherited": changed.MoreRules().rate,
        "deleted": hasattr(changed.Rules, "doomed"),
        "beside a lock": changed.SERVICE.name,
        "slot": changed.SLOTTED.size,
        "frozen": changed.FROZEN.size,
        "made later": changed.Later(1, 2),
        "main": [Outer.rate, Outer.Inner.rate],
    },
)


def read_calls() -> object:
    changed.CALLS = 1
    return changed.HANDLE()


doubled = config.doubled
changed.doubled = functools.wraps(doubled)(lambda: doubled() + 1)
changed.greet = lambda: "patched"
changed.Rules.method = lambda _: "patched"
changed.Rules.static = staticmethod(lambda: "patched")
changed.defaulted.__defaults__ = (7,)
changed.HANDLE = config.reader_of_calls()
changed.describe.register(int, lambda _: "int")
job(
    "functions",
    lambda: {
        "replaced": changed.greet(),
        "wrapped": changed.doubled(),
        "method": changed.Rules().method(),
        "static": changed.Rules.static(),
        "defaults": changed.defaulted(),
        "on live globals": read_calls(),
        "partial": changed.limit(),
        "dispatched": changed.describe(1),
        "plugins": [plugin.name for plugin in changed.PLUGINS],
    },
)

changed.HANDLE = [config.MISSING, config.Mode.FAST, config.SERVICE, clients.LOCK]
changed.SHARED = vars(dependent)["SHARED"] = {"made": "later"}
job(
    "identity",
    lambda: [
        dependent.TABLE is changed.TABLE,
        vars(dependent)["SHARED"] is changed.SHARED,
        changed.is_missing(changed.HANDLE[0]),
        changed.HANDLE[1] is changed.Mode.FAST,
        changed.HANDLE[2] is changed.SERVICE,
        changed.HANDLE[3] is clients.LOCK,
    ],
)

clients.square(2)
clients.connection()
clients.select_one()
clients.POOL.submit(int).result()
clients.SESSION.headers["Stage"] = "live"
clients.STOP.set()
job(
    "fresh",
    lambda: [
        clients.select_one(),
        clients.WORD.findall("a")[0],
        clients.square(2),
        clients.POOL.submit(int, "2").result(),
        clients.SESSION.headers["Stage"],
        clients.STOP.is_set(),
    ],
)
job("random", lambda: clients.RANDOM.random())


def written(name: str, folder: str) -> str:
    file = FOLDER / folder / f"{name}.py"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("VALUE = 1\n")
    return str(file)


def imported(name: str, folder: str = "path") -> Any:
    written(name, folder)
    sys.path.append(str(FOLDER / folder))
    importlib.invalidate_caches()
    return importlib.import_module(name)


def import_in_function() -> Any:
    import in_function  # type: ignore[import-not-found]
    import never_imported

    return in_function.VALUE, never_imported.RATE


written("part", "path/spread_out")
sys.path.append(str(FOLDER / "path"))
part: Any = importlib.import_module("spread_out.part")
part.VALUE = 2
# The path has another module of this name.
spec: Any = importlib.util.spec_from_file_location("stores", written("other", "hidden"))
by_path: Any = sys.modules.setdefault("stores", importlib.util.module_from_spec(spec))
spec.loader.exec_module(by_path)
by_path.OTHER = 3
made: Any = sys.modules.setdefault("made", types.ModuleType("made"))
made.VALUE = 4
record = FOLDER / "site-packages" / "installed-1.dist-info"
record.mkdir(parents=True)
(record / "INSTALLER").write_text("pip\n")
(record / "RECORD").write_text("installed.py,,\n")
(record / "direct_url.json").write_text(json.dumps({"dir_info": {}}))
installed = imported("installed", "site-packages")
installed.VALUE = 5
imported("in_function").VALUE = 6
job(
    "found",
    lambda: {
        "namespace package": part.VALUE,
        "by path": by_path.OTHER * by_path.VALUE,
        "made by the script": made.VALUE,
        "installed from a folder": installed.VALUE,
        "imported in the function": import_in_function()[0],
        "through a module that the script never imported": import_in_function()[1],
    },
)

imported("computed").VALUE = 7
job("computed", lambda: importlib.import_module("COMPUTED".lower()).VALUE)

imported("locked").VALUE = threading.Lock()
try:
    job("locked", lambda: bool(importlib.import_module("LOCKED".lower())))
except RuntimeError as error:
    (FOLDER / "locked" / "error").write_text(str(error))

changed.RATE = 200
job("later", lambda: config.RATE)

# As by default, the first worker is busy before there is a second.
job("lazy", lazy.use, "--direct_num_workers=0", processes=int(sys.argv[2]))

large.CHANGED["7"][0] = -1
job("large", lambda: {"kept": large.is_kept(), "changed": large.CHANGED["7"][0]})
