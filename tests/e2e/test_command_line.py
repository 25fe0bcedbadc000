"""The binary takes Prism's flags, in Go's syntax, and logs as the SDKs expect."""

import contextlib
import json
import socket
import subprocess
from datetime import datetime

import pytest

from e2e.jobs import Client
from e2e.notes import PATIENCE_SECONDS, eventually
from e2e.processes import listeners
from harness.server import Server, await_listening, binary, free_port


@contextlib.contextmanager
def launched(*words):
    with subprocess.Popen([binary(), *words]) as process:
        try:
            yield process
        finally:
            process.kill()


def run_to_exit(*words):
    return subprocess.run(
        [binary(), *words], capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


@pytest.fixture
def log_of_a_job(tmp_path):
    """The lines that a server logs from its start to the end of one job."""

    def run(*flags):
        with Server(binary(), tmp_path / "log", flags=flags) as server:
            assert Client(server.endpoint).is_healthy()
        return (tmp_path / "log").read_text().splitlines()

    return run


@pytest.mark.parametrize(
    "line",
    [
        "--job_port {job} --log_level info --log_kind json --serve_http=false",
        "-job_port={job} -serve_http=true -idle_shutdown_timeout=5m -log_level=warn",
        "-job_port {job} -serve_http -log_kind text -idle_shutdown_timeout -1s",
        "--job_port={job} --serve_http --log_kind=dev --idle_shutdown_timeout 1h30m",
    ],
    ids=["as_python_does", "as_java_does", "one_dash_and_space", "two_dashes"],
)
def test_flags_take_one_dash_or_two_and_an_equals_sign_or_a_space(line):
    port = free_port()
    words = [*line.format(job=port).split(), f"-web_port={free_port()}"]
    with launched(*words) as process:
        assert await_listening(process, port)
        assert Client(f"localhost:{port}").is_healthy()


def test_help_gives_every_flag_and_the_default_ports():
    run = run_to_exit("--help")
    assert run.returncode == 0
    flags = "job_port web_port serve_http log_level log_kind idle_shutdown_timeout host"
    for word in [*(f"-{flag}" for flag in flags.split()), "8073", "8074"]:
        assert word in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("job_port", "eighty"),
        ("job_port", "70000"),
        ("log_level", "loud"),
        ("log_kind", "xml"),
        ("serve_http", "maybe"),
        ("idle_shutdown_timeout", "5 parsecs"),
        ("memory_budget", "512"),
        ("allow_user", "no-such-account"),
        ("state_dir", "~someone/state"),
    ],
)
def test_a_bad_flag_value_is_refused_by_name(flag, value):
    run = run_to_exit(f"--{flag}={value}")
    assert run.returncode > 0
    assert flag in run.stderr
    assert value in run.stderr


def test_an_unknown_flag_is_refused_by_name():
    run = run_to_exit("--no_such_flag=1")
    assert run.returncode > 0
    assert "no_such_flag" in run.stderr


def test_prisms_jm_override_is_refused_with_what_to_do():
    run = run_to_exit("-jm_override=localhost:8099")
    assert run.returncode > 0
    assert "--remote" in run.stderr


def test_a_busy_job_port_is_fatal_and_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = run_to_exit(f"--job_port={port}", "--serve_http=false")
    assert run.returncode > 0
    assert str(port) in run.stderr


def test_a_busy_web_port_is_harmless():
    """Java passes no web port, so its parallel launches all ask for the same one."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--serve_http=true", f"--web_port={taken.getsockname()[1]}"]
        with Server(binary(), flags=flags) as server:
            assert Client(server.endpoint).is_healthy()


def test_host_chooses_the_address():
    port = free_port()
    with launched(f"-job_port={port}", "-serve_http=false", "-host=127.0.0.2") as run:

        def hosts():
            return {str(host) for host, at in listeners(run.pid) if at == port}

        assert eventually(lambda: run.poll() is not None or hosts())
        assert run.poll() is None
        assert hosts() == {"127.0.0.2"}
        assert Client(f"127.0.0.2:{port}").is_healthy()


def test_json_logs_have_the_fields_that_python_reads(log_of_a_job):
    records = list(map(json.loads, log_of_a_job("-log_kind=json", "-log_level=info")))
    assert records
    for record in records:
        assert record["level"] in {"INFO", "WARN", "WARNING", "ERROR"}
        assert datetime.fromisoformat(record["time"]).tzinfo
        assert record["msg"]


@pytest.mark.parametrize("kind", ["text", "dev"])
def test_the_other_log_kinds_are_for_people(log_of_a_job, kind):
    lines = log_of_a_job(f"-log_kind={kind}", "-log_level=info")
    assert any("INFO" in line for line in lines)
    assert not any(line.startswith("{") for line in lines)


def test_the_debug_level_adds_lines_and_may_be_in_capitals(log_of_a_job):
    lines = log_of_a_job("-log_kind=json", "-log_level=DEBUG")
    assert {"DEBUG", "INFO"} <= {json.loads(line)["level"] for line in lines}


def test_a_good_job_logs_no_warning(log_of_a_job):
    assert log_of_a_job("-log_level=warn") == []
