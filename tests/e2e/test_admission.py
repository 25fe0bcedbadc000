"""Only a server's owner and root may call it, unless it is told of others."""

import json
import stat
import subprocess
import urllib.error
import urllib.request

import apache_beam as beam
import grpc
import pytest
from apache_beam.portability.api import beam_artifact_api_pb2 as artifacts
from apache_beam.portability.api import beam_artifact_api_pb2_grpc as artifacts_rpc
from apache_beam.portability.api import beam_job_api_pb2 as api
from apache_beam.portability.api import beam_provision_api_pb2 as provision
from apache_beam.portability.api import beam_provision_api_pb2_grpc as provision_rpc

from e2e.artifacts import staging
from e2e.jobs import Client
from e2e.notes import PATIENCE_SECONDS
from e2e.strangers import NOBODY, can_be_nobody, through_nobody
from e2e.web import Site
from e2e.workers import BOOT, process_flags, script
from harness.server import binary

needs_root = pytest.mark.skipif(not can_be_nobody(), reason="needs a second account")


def refusal_of(call):
    with pytest.raises(grpc.RpcError) as refused:
        call()
    assert "--allow_user" in refused.value.details()
    return refused.value.code()


def web_reply(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}") as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as reply:
        return reply.code, json.load(reply)


@needs_root
def test_another_account_can_neither_read_nor_submit_jobs():
    with (
        Site() as site,
        through_nobody(site.port) as port,
        Client(f"127.0.0.1:{port}") as stranger,
    ):
        assert Client(site.endpoint).is_healthy()
        jobs = stranger.service
        stage = artifacts_rpc.ArtifactStagingServiceStub(stranger.channel)
        upload = iter([artifacts.ArtifactResponseWrapper()])
        for call in (
            lambda: jobs.GetJobs(api.GetJobsRequest()),
            lambda: jobs.Prepare(api.PrepareJobRequest()),
            lambda: next(stage.ReverseArtifactRetrievalService(upload)),
        ):
            assert refusal_of(call) == grpc.StatusCode.PERMISSION_DENIED


@needs_root
@pytest.mark.parametrize("path", ["/", "/api/jobs", "/metrics"])
def test_another_account_cannot_see_the_dashboard(path):
    with Site() as site, through_nobody(site.web_port) as port:
        status, reply = web_reply(port, path)
    assert status == 403
    assert "--allow_user" in reply["error"]


@needs_root
def test_a_workers_id_does_not_admit_another_account(server, client, tmp_path, gate):
    boot = script(tmp_path / "boot", f'echo "$1" > {tmp_path}/id', BOOT)
    job = client.submit(gate.pipeline, *process_flags(boot))
    gate.await_arrival()
    worker = [("worker_id", (tmp_path / "id").read_text().strip().split("=")[1])]

    def provisioning(channel):
        service = provision_rpc.ProvisionServiceStub(channel)
        request = provision.GetProvisionInfoRequest()
        return service.GetProvisionInfo(request, metadata=worker)

    assert provisioning(client.channel).info.pipeline_options
    with through_nobody(server.port) as port, Client(f"127.0.0.1:{port}") as stranger:
        code = refusal_of(lambda: provisioning(stranger.channel))
    assert code == grpc.StatusCode.PERMISSION_DENIED
    gate.open()
    assert job.wait() == "DONE"


@needs_root
@pytest.mark.parametrize("account", ["nobody", str(NOBODY), "anyone"])
def test_allow_user_admits_another_account(account):
    with (
        Site(f"--allow_user={account}") as site,
        through_nobody(site.port) as port,
        through_nobody(site.web_port) as web_port,
        Client(f"127.0.0.1:{port}") as guest,
    ):
        assert guest.is_healthy()
        status, jobs = web_reply(web_port, "/api/jobs")
    assert (status, len(jobs)) == (200, 1)


@needs_root
def test_allow_user_admits_no_third_account():
    with Site("--allow_user=1") as site, through_nobody(site.web_port) as port:
        assert web_reply(port, "/api/jobs")[0] == 403


def test_listening_beyond_loopback_needs_allow_user():
    command = [binary(), "--host=0.0.0.0", "--job_port=0", "--serve_http=false"]
    run = subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS)
    assert run.returncode > 0
    assert b"--allow_user" in run.stderr


@pytest.mark.parametrize("leftovers", [[], ["pipeline_options.json"]])
def test_staged_files_and_a_workers_files_are_private(
    tmp_path, gate, monkeypatch, leftovers
):
    temporary, working = tmp_path / "temporary", tmp_path / "working"
    temporary.mkdir()
    working.mkdir()
    for name in leftovers:
        (working / name).touch()
        (working / name).chmod(0o644)
    (tmp_path / "lens").write_text("ground glass")
    boot, options = script(tmp_path / "boot", BOOT), tmp_path / "options"
    monkeypatch.chdir(working)
    with Site(environment={"TMPDIR": str(temporary)}) as site:
        job = Client(site.endpoint).submit(
            lambda p: p | beam.Impulse() | beam.Map(gate.hold),
            *process_flags(boot, STAGED=str(tmp_path), OPTIONS_COPY=str(options)),
            edit=staging(tmp_path / "lens"),
        )
        gate.await_arrival()
        made = [*temporary.glob("fresnel-*"), *temporary.glob("fresnel-*/*")]
        made.append(options)
        assert len(made) >= 4
        assert [path for path in made if stat.S_IMODE(path.stat().st_mode) & 0o77] == []
        gate.open()
        assert job.wait() == "DONE"
    assert [*temporary.glob("fresnel-*")] == []
    assert [path.name for path in working.iterdir()] == leftovers
