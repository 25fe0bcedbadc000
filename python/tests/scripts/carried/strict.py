"""Runs strict jobs after changing settings. Usage: strict.py FOLDER."""

import csv
import decimal
import os

import config
from carried_jobs import FOLDER, job

from fresnel_runner import JobError


def look() -> object:
    return config.RATE, csv.field_size_limit(), decimal.getcontext().prec


config.RATE = 100
csv.field_size_limit(10**7)
decimal.getcontext().prec = 5
job("apart", look, "--fresnel_strict=1", "--direct_num_workers=2")
job("one worker", look, "--fresnel_strict=1", "--direct_num_workers=1", processes=1)

# No process can start in a folder that is gone.
(FOLDER / "gone").mkdir()
os.chdir(FOLDER / "gone")
(FOLDER / "gone").rmdir()
try:
    job("no process", look, "--fresnel_strict=1", processes=1)
except JobError as error:
    print(error)
