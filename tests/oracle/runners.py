"""Runs a batch on the DirectRunner, or on the server under test."""

import dataclasses
import sys
from collections.abc import Callable

from harness.server import Server
from oracle.batch import Batch
from oracle.client import SMALL_FILE, Client
from oracle.verdict import Outcome

DIRECT_OPTIONS = [
    "--runner=DirectRunner",
    "--blockOnRun=false",
    "--targetParallelism=1",
    "--enforceImmutability=false",
    "--enforceEncodability=false",
]
PORTABLE_OPTIONS = [
    "--runner=PortableRunner",
    "--experiments=beam_fn_api",
    "--defaultEnvironmentType=LOOPBACK",
    f"--filesToStage={SMALL_FILE}",
]


def on_direct_runner(client: Client, batch: Batch) -> list[Outcome]:
    return together_or_alone(batch, lambda job: client.run(job, DIRECT_OPTIONS))


def on_server(client: Client, server: Server, batch: Batch) -> list[Outcome]:
    def run(job: Batch) -> list[Outcome]:
        options = [*PORTABLE_OPTIONS, f"--jobEndpoint={server.endpoint}"]
        outcomes = client.run(job, options)
        if outcomes[0].error is not None:
            print(f"{job.family} {job.seeds}: the server's job failed", file=sys.stderr)
            server.restart()  # A job left hanging must not slow the jobs after it.
        return outcomes

    return together_or_alone(batch, run)


def together_or_alone(
    batch: Batch, run: Callable[[Batch], list[Outcome]]
) -> list[Outcome]:
    """Runs a batch as one job. If that fails, each scenario gets a job of its own."""
    outcomes = run(batch)
    if outcomes[0].error is None or len(batch.seeds) == 1:
        return outcomes
    return [run(dataclasses.replace(batch, seeds=[seed]))[0] for seed in batch.seeds]
