"""Runs `go/soak` for a long time, and reports what the server uses in each tenth."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from catalog import command
from costs import CLOCK_TICK

from harness.server import Server, binary

WITH_DASHBOARD = ["--serve_http=true", "--web_port=0"]


class Reading(NamedTuple):
    elements: int
    cpu_seconds: float
    mib: float


def holdings(server: Server) -> str:
    threads, descriptors = (
        len(os.listdir(f"/proc/{server.process.pid}/{kind}")) for kind in ("task", "fd")
    )
    mib = server.memory_mib("VmRSS")
    return f"{mib:.1f} MiB, {threads} threads, {descriptors} descriptors"


def _readings(server: Server, counts: Iterable[str], every: float) -> Iterator[Reading]:
    """One at the stream's first count of its elements, and then `every` seconds."""
    due = time.monotonic()
    for count in counts:
        if time.monotonic() >= due:
            due = time.monotonic() + every
            yield Reading(int(count), server.cpu_seconds(), server.memory_mib("VmRSS"))


def _tenths(
    server: Server, counts: Iterable[str], minutes: float
) -> Iterator[tuple[float, float]]:
    """Prints and gives each one's microseconds for each element, and its last MiB."""
    pairs = itertools.pairwise(_readings(server, counts, minutes * 60 / 10))
    for tenth, (before, after) in zip(range(1, 11), pairs, strict=False):
        seconds = max(after.cpu_seconds - before.cpu_seconds, CLOCK_TICK)
        micros = 1e6 * seconds / (after.elements - before.elements)
        print(
            f"after {minutes * tenth / 10:g} min: {after.elements:,} elements, "
            f"{micros:.1f} µs of CPU for each in this tenth, {holdings(server)}",
            flush=True,
        )
        yield micros, after.mib


def run(minutes: float) -> None:
    with (
        Server(binary(), flags=WITH_DASHBOARD) as server,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        # It outlasts the last reading, since a job frees its memory when it ends.
        words = command("go/soak", minutes + 1, server.endpoint)
        with subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=log, text=True
        ) as client:
            try:
                counts = (n for n in client.stdout or () if n.strip().isdigit())
                tenths = list(_tenths(server, counts, minutes))
            finally:
                client.kill()
        if len(tenths) < 10:
            log.seek(0)
            sys.exit(f"The stream ended early: {log.read()[-600:]}")
    cpu, memory = (
        end / first for first, end in zip(tenths[0], tenths[-1], strict=True)
    )
    print(f"the last tenth over the first: CPU {cpu:.2f}x, memory {memory:.2f}x")
