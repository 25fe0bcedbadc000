"""Sets what no process can be given. Usage: set_unpicklable.py FOLDER."""

import random
import sqlite3
import threading
from unittest import mock

import clients
import config
import numpy
import stores
from carried_jobs import refused_job


class Unloadable:
    def __reduce__(self) -> tuple[object, ...]:
        return int, ("no number",)


with open(__file__) as file:
    handles = {
        "lock": threading.Lock(),
        "file": file,
        "random": random.Random(),
        "unloadable": Unloadable(),
    }
    for name, config.HANDLE in handles.items():
        refused_job(name, lambda: config.HANDLE is not None)
config.HANDLE = None

numbers = (number for number in range(3))
with mock.patch.dict(config.TABLE["limits"], daily=numbers):
    refused_job("nested", lambda: config.limit() != 1)

with mock.patch.object(config.Rules, "rate", numbers):
    refused_job("class", lambda: config.Rules.rate != 1)

with mock.patch("config.greet", return_value="mocked"):
    refused_job("mock", lambda: config.greet() == "mocked")

stores.REPLACED = sqlite3.connect("", check_same_thread=False)
refused_job("replaced", lambda: bool(stores.REPLACED.execute("select 1")))

clients.DATABASE.executescript("create table t (n); insert into t values (1)")
refused_job("filled", lambda: clients.DATABASE.total_changes == 1)

with numpy.errstate(call=lambda *_: next(numbers)):
    refused_job("setting", lambda: numpy.geterrcall() is not None)
