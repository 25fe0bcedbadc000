"""Catches an exception of its own class that a worker process raised, and re-raises."""

import enum
import os
import sys
from pathlib import Path

import apache_beam as beam

from pipelines import pipeline, spread

HERE = os.getpid()


class Code(enum.Enum):
    CLOSED = 7


class Refused(Exception):
    def __init__(self, *, code: Code) -> None:
        self.code = code


def refuse(_: int) -> None:
    if os.getpid() != HERE:
        raise Refused(code=Code(7))


try:
    with pipeline("--direct_num_workers=2") as p:
        _ = spread(p, Path(sys.argv[1])) | beam.Map(refuse)
except Refused as error:
    print(error.code.value, error.code is Code.CLOSED)
    raise
