"""Workers outside the client: external pools, processes, their artifacts and logs."""

import hashlib
import logging
import os
import random
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_artifact_api_pb2 as artifacts
from apache_beam.portability.api import beam_artifact_api_pb2_grpc as artifacts_rpc
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.portability.api import beam_runner_api_pb2 as model
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
from apache_beam.transforms.environments import AnyOfEnvironment

from e2e.artifacts import staging
from e2e.jobs import Client
from e2e.notes import eventually
from e2e.pool import serving_pool
from e2e.processes import is_running
from e2e.workers import BOOT, external_flags, process_flags, script
from harness.server import Server, binary, free_port


def worker_pid(p):
    pids = p | beam.Impulse() | beam.Map(lambda _: (os.getpid(), None))
    return pids | beam.GroupByKey() | beam.Keys()


def test_an_external_pool_runs_one_job_after_another(client, pool):
    for _ in range(2):
        assert client.outputs(worker_pid, *pool.flags) == [pool.process.pid]


def test_a_process_worker_runs_the_job_and_ends_with_it(client, tmp_path):
    flags = process_flags(script(tmp_path / "boot", BOOT))
    (pid,) = client.outputs(worker_pid, *flags)
    assert pid != os.getpid()
    assert eventually(lambda: not is_running(pid))


def test_one_job_may_use_several_environments(client, notes):
    def build(p):
        pairs = p | beam.Impulse() | beam.Map(lambda _: ("k", 1))
        hinted = beam.MapTuple(lambda k, n: (k, n + 1)).with_resource_hints(
            min_ram="1MB"
        )
        return pairs | hinted | beam.CombinePerKey(sum) | beam.Map(notes.write)

    sent = []
    assert client.submit(build, edit=sent.append).wait() == "DONE"
    assert len(sent[0].components.environments) > 1
    assert notes.read() == [("k", 2)]


def test_of_nested_alternatives_a_usable_one_is_chosen(client, pool, notes):
    def offer_alternatives(proto):
        unknown = model.Environment(urn="example:env:unheard_of:v1")
        for environment in proto.components.environments.values():
            inner = AnyOfEnvironment.create_proto([environment])
            environment.CopyFrom(AnyOfEnvironment.create_proto([unknown, inner]))

    job = client.submit(
        lambda p: worker_pid(p) | beam.Map(notes.write),
        *pool.flags,
        edit=offer_alternatives,
    )
    assert job.wait() == "DONE"
    assert notes.read() == [pool.process.pid]


def test_a_process_worker_retrieves_what_the_client_staged(client, tmp_path, notes):
    # The large one does not fit in a gRPC message of the default size.
    files = {"empty": b"", "small": b"hello", "large": random.randbytes(6_000_000)}
    originals, staged = tmp_path / "originals", tmp_path / "staged"
    originals.mkdir()
    staged.mkdir()
    for name, content in files.items():
        (originals / name).write_bytes(content)

    def depend_on_files(proto):
        (environment,) = proto.components.environments.values()
        for name in files:
            file = model.ArtifactFilePayload(path=str(originals / name))
            role = model.ArtifactStagingToRolePayload(staged_name=name)
            environment.dependencies.add(
                type_urn=common_urns.artifact_types.FILE.urn,
                type_payload=file.SerializeToString(),
                role_urn=common_urns.artifact_roles.STAGING_TO.urn,
                role_payload=role.SerializeToString(),
            )

    def digest(name):
        content = Path(os.environ["STAGED"], name).read_bytes()
        notes.write((name, hashlib.sha256(content).hexdigest()))

    # Workers start once the originals are gone, so only the runner has the bytes.
    boot = script(
        tmp_path / "boot",
        'while [ -e "$ORIGINALS" ]; do sleep 0.05; done',
        'STAGED=$(mktemp -d "$STAGED/XXXXXX")',
        BOOT,
    )
    flags = process_flags(boot, ORIGINALS=str(originals), STAGED=str(staged))
    names = list(files)
    try:
        job = client.submit(
            lambda p: p | beam.Create(names) | beam.Map(digest),
            *flags,
            edit=depend_on_files,
        )
    finally:
        originals.rename(tmp_path / "moved")
    assert job.wait() == "DONE"
    assert dict(notes.read()) == {
        name: hashlib.sha256(content).hexdigest() for name, content in files.items()
    }


def test_an_external_worker_gets_a_file_that_the_client_has_since_removed(
    client, tmp_path, gate, monkeypatch
):
    ids, sent = [], []
    start = BeamFnExternalWorkerPoolServicer.StartWorker

    def note_id(pool, request, context):
        ids.append(("worker_id", request.worker_id))
        return start(pool, request, context)

    def stage(proto):
        staging(tmp_path / "lens")(proto)
        sent.extend(next(iter(proto.components.environments.values())).dependencies)

    monkeypatch.setattr(BeamFnExternalWorkerPoolServicer, "StartWorker", note_id)
    (tmp_path / "lens").write_text("ground glass")
    with serving_pool() as port:
        job = client.submit(gate.pipeline, *external_flags(port), edit=stage)
        gate.await_arrival()
        (tmp_path / "lens").unlink()
        service = artifacts_rpc.ArtifactRetrievalServiceStub(client.channel)
        request = artifacts.GetArtifactRequest(artifact=sent[-1])
        chunks = [reply.data for reply in service.GetArtifact(request, metadata=ids)]
        gate.open()
        assert (job.wait(), chunks) == ("DONE", [b"ground glass"])


def test_worker_logs_reach_the_client_with_errors_as_warnings(client, tmp_path, gate):
    """A job's only error message is the cause of its failure: clients report it."""
    warning = job_api.JobMessage.JOB_MESSAGE_WARNING

    def speak(_):
        logging.warning("a worker's warning")
        logging.error("a worker's error")
        gate.hold(None)

    flags = process_flags(script(tmp_path / "boot", BOOT))
    job = client.submit(lambda p: p | beam.Impulse() | beam.Map(speak), *flags)
    messages = (reply.message_response for reply in job.message_stream())
    for text in ("a worker's warning", "a worker's error"):
        assert next(m.importance for m in messages if text in m.message_text) == warning
    gate.open()
    assert job.wait() == "DONE"


def test_a_killed_worker_fails_its_own_job_only(client, pool, notes, gate):
    def note_then_hold(p):
        return p | beam.Impulse() | beam.Map(lambda _: gate.hold(notes.write("here")))

    victim = client.submit(note_then_hold, *pool.flags)
    bystander = client.submit(note_then_hold)
    notes.await_count(2)
    pool.kill()
    assert eventually(lambda: victim.state() == "FAILED")
    gate.open()
    assert bystander.wait() == "DONE"


def test_a_process_worker_that_dies_is_reported_with_its_last_output(client, tmp_path):
    def die(_):
        os.write(2, b"famous last words\n")
        os._exit(3)

    flags = process_flags(script(tmp_path / "boot", BOOT))
    job = client.submit(lambda p: p | beam.Impulse() | beam.Map(die), *flags)
    assert eventually(lambda: job.state() == "FAILED")
    assert "famous last words" in job.wait()


def test_a_worker_pool_that_is_gone_is_named(client):
    port = free_port()
    job = client.submit(worker_pid, *external_flags(port))
    assert eventually(lambda: job.state() == "FAILED")
    assert str(port) in job.wait()
    assert client.is_healthy()


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (None, "broken_boot"),
        (["echo 'the real cause' >&2", "exit 1"], "the real cause"),
    ],
    ids=["does_not_exist", "exits_at_once"],
)
def test_a_worker_command_that_cannot_start_is_explained(
    client, tmp_path, lines, cause
):
    boot = tmp_path / "broken_boot"
    if lines:
        script(boot, *lines)
    job = client.submit(worker_pid, *process_flags(boot))
    assert eventually(lambda: job.state() == "FAILED")
    assert cause in job.wait()
    assert client.is_healthy()


def test_a_pool_in_dockers_virtual_machine_is_told_of_its_host(monkeypatch):
    told = []

    def refuse(_, request, __):
        told.append(request.control_endpoint.url)
        return fn_api.StartWorkerResponse(error="only listening")

    monkeypatch.setattr(BeamFnExternalWorkerPoolServicer, "StartWorker", refuse)
    in_vm = {"BEAM_WORKER_POOL_IN_DOCKER_VM": "1"}
    with Server(binary(), environment=in_vm) as server, serving_pool() as port:
        job = Client(server.endpoint).submit(worker_pid, *external_flags(port))
        assert "only listening" in job.wait()
    assert told == [f"host.docker.internal:{server.port}"]
