"""Prints settings before and after changing them. Usage: set_settings.py FOLDER."""

import calendar
import copyreg
import csv
import decimal
import fractions
import json
import locale
import logging
import mimetypes
import os
import pickle
import resource
import socket
import sqlite3
import ssl
import sys
import tempfile
import time
import warnings
import zoneinfo
from typing import Any
from xml.etree import ElementTree

import numpy
import pandas  # type: ignore[import-untyped]
from carried_jobs import FOLDER, exit_on_a_warning, job


def raises_warning() -> bool:
    try:
        warnings.warn("Mind the gap", UserWarning, stacklevel=1)
    except UserWarning:
        return True
    return False


def settings() -> dict[str, Any]:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with open("/proc/self/status") as status:
        umask = [line for line in status if line.startswith("Umask")]
    return {
        "first weekday": calendar.firstweekday(),
        "reducer": str(pickle.loads(pickle.dumps(fractions.Fraction(1, 2)))),
        "field limit": csv.field_size_limit(),
        "dialects": sorted(csv.list_dialects()),
        "decimal": str(decimal.Decimal(1) / 3),
        "default decimal": decimal.Context().prec,
        "locale": locale.setlocale(locale.LC_NUMERIC),
        "level": logging.getLevelName(25),
        "logs": logging.root.manager.disable,
        "mime": [
            mimetypes.guess_type("a.ship")[0],
            mimetypes.guess_extension("x/ship"),
        ],
        "umask": umask,
        "files": limits[0],
        "socket": socket.getdefaulttimeout(),
        "adapter": sqlite3.adapt(1j, sqlite3.PrepareProtocol, None),
        "converter": "SHIP" in sqlite3.converters,
        "https": ssl._create_default_https_context.__name__,
        "digits": sys.get_int_max_str_digits(),
        "recursion": sys.getrecursionlimit(),
        "temporary": tempfile.gettempdir(),
        "time zone": time.localtime(0).tm_hour,
        "zones": list(zoneinfo.TZPATH),
        "warnings": raises_warning(),
        "xml": ElementTree.tostring(ElementTree.Element("{urn:ship}a"), "unicode"),
        "numpy errors": numpy.geterr()["divide"],
        "numpy printing": str(numpy.array([1 / 3])),
        "pandas": pandas.get_option("display.max_rows"),
    }


exit_on_a_warning()
print(json.dumps(settings()))
calendar.setfirstweekday(calendar.SUNDAY)
copyreg.pickle(fractions.Fraction, lambda _: (fractions.Fraction, (7,)))
csv.field_size_limit(10**7)
csv.register_dialect("pipes", delimiter="|")
decimal.getcontext().prec = 5
decimal.DefaultContext.prec = 7
locale.setlocale(locale.LC_NUMERIC, "C.UTF-8")
logging.addLevelName(25, "NOTICE")
logging.disable(logging.DEBUG)
mimetypes.add_type("x/ship", ".ship")
os.umask(0o027)
most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (1000, most_files))
socket.setdefaulttimeout(60)
sqlite3.register_adapter(complex, lambda number: number.imag)
sqlite3.register_converter("ship", bytes.decode)
vars(ssl)["_create_default_https_context"] = ssl._create_unverified_context
sys.set_int_max_str_digits(5000)
sys.setrecursionlimit(3000)
tempfile.tempdir = str(FOLDER)
os.environ["TZ"] = "FAR-11:30"
time.tzset()
zoneinfo.reset_tzpath([str(FOLDER)])
warnings.filterwarnings("error", "Mind the gap")
ElementTree.register_namespace("ship", "urn:ship")
numpy.seterr(divide="raise")
numpy.set_printoptions(precision=2)
pandas.set_option("display.max_rows", 7)
print(json.dumps(settings()))
job("settings", settings)
