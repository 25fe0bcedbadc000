"""Process workers that are the SDKs' real boot programs, and pools elsewhere."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.value_provider import RuntimeValueProvider

from e2e.artifacts import staging
from e2e.following import end_of
from e2e.jobs import Client
from e2e.notes import Gate, Notes, eventually
from e2e.processes import is_running
from e2e.workers import SEARCH_PATH, process_flags, script
from harness.server import binary
from harness.toolchains import GO_SDK, go_program

PYTHON_SDK = GO_SDK.removesuffix("go") + "python"
# From the range that is set aside for documentation, so they are nobody's.
HERE, THERE = "203.0.113.1", "203.0.113.2"


@pytest.fixture(scope="module")
def python_boot(network):
    with network.left():
        boot = go_program(f"{PYTHON_SDK}/container")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return process_flags(boot, PATH=path, RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT="1")


@pytest.fixture
def client(start_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Client(start_server().endpoint) as connected:
        yield connected


def test_workers_do_not_overwrite_each_others_files(client, python_boot, tmp_path):
    notes, jobs = Notes(tmp_path / "notes"), {}
    for name in "first", "second":
        (tmp_path / name).mkdir()
        (tmp_path / name / "lens").write_text(name)
        gate = Gate(tmp_path / name / "gate")

        def read(_):
            staged = Path(os.environ["SEMI_PERSISTENT_DIRECTORY"], "staged", "lens")
            notes.write(staged.read_text())

        jobs[gate] = client.submit(
            lambda p, gate=gate: gate.pipeline(p) | beam.Map(read),
            *python_boot,
            edit=staging(tmp_path / name / "lens"),
        )
        gate.await_arrival()
    for gate, job in jobs.items():
        gate.open()
        assert job.wait() == "DONE"
    assert notes.read() == ["first", "second"]
    assert not (tmp_path / "pipeline_options.json").exists()


@pytest.mark.parametrize("servers", [1, 2])
def test_jobs_that_start_together_each_get_their_own_options(
    start_server, python_boot, tmp_path, monkeypatch, servers
):
    monkeypatch.chdir(tmp_path)
    notes, names = Notes(tmp_path / "notes"), ["first", "second", "third"]
    clients = [Client(start_server().endpoint) for _ in range(servers)]

    def note(_, name):
        notes.write((name, RuntimeValueProvider.get_value("job_name", str, None)))

    jobs = [
        client.submit(
            lambda p, name=name: p | beam.Impulse() | beam.Map(note, name),
            f"--job_name={name}",
            *python_boot,
        )
        for name, client in zip(names, itertools.cycle(clients))
    ]
    assert [job.wait() for job in jobs] == ["DONE"] * 3
    assert sorted(notes.read()) == [(name, name) for name in names]
    assert not (tmp_path / "pipeline_options.json").exists()


@pytest.mark.parametrize("ignores_sigterm", [False, True])
def test_a_cancel_ends_a_busy_worker(client, python_boot, tmp_path, ignores_sigterm):
    notes = Notes(tmp_path / "notes")

    def spin(_):
        if ignores_sigterm:
            ctypes.CDLL(None).signal(signal.SIGTERM, ctypes.c_void_p(1))
        notes.write(os.getpid())
        # This never lets go of the interpreter's lock.
        sum(range(10**15))

    job = client.submit(lambda p: p | beam.Impulse() | beam.Map(spin), *python_boot)
    (worker,) = notes.await_count()
    job.cancel()
    assert end_of(job) == "CANCELLED"
    assert eventually(lambda: not is_running(worker))


@pytest.fixture
def other_machine(tmp_path):
    """A pool in a network namespace of its own. Gives its port, and its process."""
    link = script(
        tmp_path / "link",
        "set -e",
        f"ip link add there type veth peer name here netns {os.getpid()}",
        f"ip address add {THERE}/24 dev there",
        "ip link set there up",
        f"exec {sys.executable} -m e2e.pool {THERE}",
    )
    environment = {**os.environ, **SEARCH_PATH}
    command = ["unshare", "--net", link]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as pool:
        try:
            port = int(pool.stdout.readline())
            subprocess.run(f"ip address add {HERE}/24 dev here".split(), check=True)
            subprocess.run(["ip", "link", "set", "here", "up"], check=True)
            yield port, pool.pid
        finally:
            pool.kill()


def test_another_machine_may_be_a_jobs_worker_and_nothing_else(
    start_server, other_machine
):
    port, pool = other_machine
    flags = ["--host=0.0.0.0", "--allow_user=root", "--serve_http=true"]
    server = start_server(flags=[*flags, "--web_port=8074"])
    pids = Client(server.endpoint).outputs(
        lambda p: p | beam.Impulse() | beam.Map(lambda _: os.getpid()),
        "--environment_type=EXTERNAL",
        f"--environment_config={THERE}:{port}",
    )
    assert pids == [pool]
    there = ["nsenter", f"--target={pool}", "--net"]
    ask = [*there, binary(), "jobs", f"--host={HERE}"]
    assert b"--allow_user" in subprocess.run(ask, capture_output=True).stderr
