"""The worker pools are on loopback, and serve only a runner with a job's ticket."""

import contextlib
import os
from pathlib import Path

import apache_beam as beam
import grpc
import pytest
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.testing.util import assert_that, equal_to

from e2e.web import Site
from fresnel_runner import JobError
from fresnel_runner.channels import channel_to
from fresnel_runner.workers.pool import TICKET, Pool
from pipelines import pipeline, until
from programs import children


def listening():
    """This process's listening sockets, as Linux writes their addresses."""
    own = {os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir()}
    own = {os.path.basename(name) for name in own}
    tables = (table.read_text() for table in Path("/proc/net").glob("tcp*"))
    rows = (line.split() for table in tables for line in table.splitlines())
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


def command_lines(parent):
    for pid in children(parent):
        with contextlib.suppress(OSError):
            yield Path(f"/proc/{pid}/cmdline").read_text()
        yield from command_lines(pid)


@pytest.fixture(params=["here", "remote"])
def flags(request):
    if request.param == "here":
        yield ["--direct_num_workers=2"]
        return
    with Site() as far, Site(f"--remote=far={far.endpoint}") as near:
        yield [f"--job_endpoint={near.endpoint}", "--fresnel_remote=far"]


def test_a_running_job_lets_no_stranger_start_or_stop_a_worker(
    flags, monkeypatch, tmp_path
):
    def wait(_):
        (tmp_path / "running").touch()
        until((tmp_path / "go").exists)
        return 1

    def spy(pool, request, context):
        calls.append((pool.address, request))
        return start(pool, request, context)

    before, calls, start = listening(), [], Pool.StartWorker
    monkeypatch.setattr(Pool, "StartWorker", spy)
    monkeypatch.setattr("fresnel_runner.workers.job_workers.shared_pool", Pool)
    p = pipeline(*flags)
    assert_that(p | beam.Impulse() | beam.Map(wait), equal_to([1]))
    result = p.run()
    until((tmp_path / "running").exists)
    address, call = calls[0]
    [opened] = listening() - before
    assert opened.endswith(f"0100007F:{int(address.partition(':')[2]):04X}")
    assert call.params[TICKET] not in "".join(command_lines(os.getpid()))
    pool = beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolStub(channel_to(address))
    for params in ({}, {TICKET: ""}, {TICKET: "0" * 32}):
        request = fn_api.StartWorkerRequest(worker_id="job-a-0", params=params)
        assert pool.StartWorker(request).error == "This pool has no such job."
    if "--fresnel_remote=far" in flags:
        pool.StopWorker(fn_api.StopWorkerRequest(worker_id=call.worker_id))
    (tmp_path / "go").touch()
    assert result.wait_until_finish() == "DONE"
    with contextlib.suppress(grpc.RpcError):
        assert pool.StartWorker(call).error == "This pool has no such job."


def test_a_remote_jobs_pool_closes_when_the_job_is_refused():
    before = listening()
    with Site() as near, pytest.raises(JobError, match="nope"):  # noqa: SIM117
        with pipeline(f"--job_endpoint={near.endpoint}", "--fresnel_remote=nope") as p:
            _ = p | beam.Impulse() | beam.Map(len)
    until(lambda: listening() <= before)
