"""Runs the jobs of these scripts, each in a folder below the one in `sys.argv`."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

import apache_beam as beam

from pipelines import Record, pipeline, spread, until

FOLDER = Path(sys.argv[1])


def job(name: str, look: Callable[[], object], *flags: str, processes: int = 2) -> None:
    """Records what `look` returns for each element, in that many processes."""
    folder = FOLDER / name
    folder.mkdir()
    with pipeline(*flags or ["--direct_num_workers=2"]) as p:
        seen = spread(p, folder, processes) | beam.Map(lambda _: look())
        _ = seen | beam.ParDo(Record(folder))


def small_job() -> None:
    """Has no use for a second process."""
    with pipeline("--direct_num_workers=0") as p:
        _ = p | beam.Impulse() | beam.Map(len)


def refused_job(name: str, look: Callable[[], object], *flags: str) -> None:
    """Goes on until the runner has warned, and writes that to the file `warning`."""
    path = FOLDER / name / "warning"
    handler = logging.FileHandler(path, delay=True)
    logging.getLogger("fresnel_runner").addHandler(handler)

    def look_once_warned() -> object:
        until(path.exists)
        return look()

    job(name, look_once_warned, *flags, processes=1)
    logging.getLogger("fresnel_runner").removeHandler(handler)


class _Impatient(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)
        os._exit(1)


def exit_on_a_warning() -> None:
    """A job that waits for a second process would otherwise take minutes to fail."""
    logging.getLogger("fresnel_runner.workers").addHandler(_Impatient(logging.WARNING))
