"""Workers in real containers, started through the Docker Engine API."""

import json
import socket
import subprocess
from contextlib import ExitStack, suppress
from ipaddress import ip_interface
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.metrics import Metrics, MetricsFilter
from apache_beam.transforms import userstate
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.utils.timestamp import Timestamp

from fresnel_runner import ServerError
from harness.toolchains import GO_SDK, go_program
from images import WORD_COUNTS, go_image, python_image, script_image
from jobs import cancel_the_job, pipeline_on
from podman import podman_service
from registry import image_registry
from waiting import eventually

PYTHON_SDK = GO_SDK.removesuffix("go") + "python"
# From the range that is set aside for documentation, so it is nobody's.
GATEWAY = ip_interface("198.51.100.1/24")
# Ample for a failure that is noticed, but less than a runner waits for a silent worker.
FAILURE_SECONDS = 45
TLS_HANDSHAKE = b"\x16\x03"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with podman_service(tmp_path_factory.mktemp("podman") / "podman.log") as podman:
        yield podman


@pytest.fixture
def podman(engine):
    yield engine
    engine.remove_containers()


@pytest.fixture(scope="module")
def go_worker(engine, network):
    with network.left():
        boot = go_program(f"{GO_SDK}/container")
    return go_image(engine, "localhost/go-worker:test", boot)


@pytest.fixture(scope="module")
def python_worker(engine, network):
    with network.left():
        boot = go_program(f"{PYTHON_SDK}/container")
    return python_image(engine, "localhost/python-worker:test", boot)


@pytest.fixture
def registry(tmp_path):
    with image_registry(tmp_path) as address:
        yield address


@pytest.fixture
def docker_host(podman):
    return {"DOCKER_HOST": f"unix://{podman.socket}"}


@pytest.fixture
def server(start_server, docker_host):
    return start_server(environment=docker_host)


@pytest.fixture
def census(network):
    """Starts the Go pipeline of census/, and returns its client's process."""
    with network.left():
        program = go_program("./tests/integration/census")

    def start(server, image, what):
        flags = [
            f"--endpoint={server.endpoint}",
            "--environment_type=DOCKER",
            f"--environment_config={image}",
            f"--worker_binary={program}",
        ]
        client = subprocess.Popen([program, *flags, what], stdout=subprocess.PIPE)
        clients.enter_context(client)
        clients.callback(client.kill)
        return client

    with ExitStack() as clients:
        yield start


def counts_of(client):
    output = client.communicate()[0].decode()
    assert client.returncode == 0, output
    return json.loads(output)


def failure_of(client):
    """The job's error as the client has it, without the logs that came before."""
    output = client.communicate(timeout=FAILURE_SECONDS)[0].decode()
    assert client.returncode == 1, output
    return output


def assert_no_container_is_left(podman, server):
    eventually(lambda: not podman.containers(), "the containers' removal", seconds=30)
    assert server.alive()


def test_go_pipeline_runs_in_a_container(podman, server, census, go_worker):
    assert counts_of(census(server, go_worker, "words")) == WORD_COUNTS
    assert_no_container_is_left(podman, server)


def test_python_pipeline_runs_in_a_container(podman, server, python_worker):
    pipeline = pipeline_on(
        server,
        environment_type="DOCKER",
        environment_config=python_worker,
        sdk_location="container",
    )
    _ = (
        pipeline
        | beam.Create(["/words"])
        | beam.FlatMap(lambda path: Path(path).read_text().split())
        | beam.combiners.Count.PerElement()
        | beam.MapTuple(lambda word, count: Metrics.counter("words", word).inc(count))
    )
    result = pipeline.run()
    assert result.wait_until_finish() == "DONE"
    found = result.metrics().query(MetricsFilter().with_namespace("words"))["counters"]
    assert {count.key.metric.name: count.committed for count in found} == WORD_COUNTS
    assert_no_container_is_left(podman, server)


def test_cancel_removes_a_container_in_mid_bundle(podman, server, census, go_worker):
    def stalled():
        with suppress(RuntimeError):  # A container has no log until it starts.
            return any("stalled" in podman.run("logs", c) for c in podman.containers())

    census(server, go_worker, "stall")
    eventually(stalled, "the worker to start its bundle")
    assert cancel_the_job(server) == "CANCELLED"
    assert_no_container_is_left(podman, server)


def test_job_resumes_in_a_new_container_after_a_kill(
    podman, start_server, docker_host, python_worker, tmp_path
):
    class Tick(beam.DoFn):
        """Counts in its state, for ever, and reports each count."""

        COUNT = userstate.CombiningValueStateSpec("count", sum)
        NEXT = userstate.TimerSpec("next", TimeDomain.REAL_TIME)

        def process(self, _, alarm=beam.DoFn.TimerParam(NEXT)):
            alarm.set(Timestamp.now())

        @userstate.on_timer(NEXT)
        def tick(
            self, count=beam.DoFn.StateParam(COUNT), alarm=beam.DoFn.TimerParam(NEXT)
        ):
            count.add(1)
            Metrics.distribution("test", "counts").update(count.read())
            alarm.set(Timestamp.now() + 0.05)

    def counts():
        with suppress(ServerError):
            found = result.metrics().query(MetricsFilter().with_name("counts"))
            return next((each.committed for each in found["distributions"]), None)

    def await_count(least):
        eventually(lambda: (c := counts()) and c.count >= least, f"{least} ticks")

    def newest_checkpoint():
        files = tmp_path.glob("state/jobs/*/checkpoint-*")
        numbers = (file.name.partition("-")[2] for file in files)
        return max((int(n) for n in numbers if n.isdigit()), default=0)

    flags = [f"--state_dir={tmp_path / 'state'}"]
    server = start_server(flags=flags, environment=docker_host)
    pipeline = pipeline_on(
        server,
        runner="fresnel_runner.FresnelRunner",
        environment_type="DOCKER",
        environment_config=python_worker,
        experiments=["checkpointing_interval=50"],
    )
    _ = pipeline | beam.Create([("k", None)]) | beam.ParDo(Tick())
    result = pipeline.run()
    await_count(20)
    stale = newest_checkpoint() + 1  # The next one may have begun before those ticks.
    eventually(lambda: newest_checkpoint() > stale, "a checkpoint")
    (first,) = podman.containers()
    server.restart()
    resumed = eventually(counts, "the job's metrics")
    assert resumed.count > 1
    await_count(resumed.count + 5)
    eventually(lambda: first not in podman.containers(), "the old container's removal")
    result.cancel()
    assert result.wait_until_finish() == "CANCELLED"
    last = counts()
    assert (last.max, last.sum) == (last.count, sum(range(last.count + 1)))
    assert_no_container_is_left(podman, server)


def test_container_that_exits_fails_the_job_with_its_output(podman, server, census):
    script = "echo looking for a lens; echo the lens is cracked >&2; exit 3"
    image = script_image(podman, "localhost/cracked:test", script)
    failure = failure_of(census(server, image, "words"))
    assert "looking for a lens" in failure
    assert "the lens is cracked" in failure
    assert_no_container_is_left(podman, server)


def test_missing_image_is_pulled(podman, server, census, go_worker, registry):
    image = f"{registry}/go-worker:pulled"
    podman.run("push", go_worker, image)
    assert image not in podman.images()
    assert counts_of(census(server, image, "words")) == WORD_COUNTS
    assert image in podman.images()


def test_failed_pull_names_the_image(podman, server, census, registry):
    image = f"{registry}/never-pushed:test"
    assert image in failure_of(census(server, image, "words"))
    assert_no_container_is_left(podman, server)


def test_container_on_a_bridge_network_reaches_the_server(
    podman, start_server, docker_host, census, go_worker
):
    # The network is new, so its gateway exists only once a container is attached.
    addressing = [f"--subnet={GATEWAY.network}", f"--gateway={GATEWAY.ip}"]
    podman.run("network", "create", "--disable-dns", *addressing, "workers")
    server = start_server(flags=["--docker_network=workers"], environment=docker_host)
    addresses = map(ip_interface, counts_of(census(server, go_worker, "addresses")))
    (own,) = (address for address in addresses if address in GATEWAY.network)
    assert own != GATEWAY
    assert_no_container_is_left(podman, server)


def test_a_container_on_the_hosts_network_may_have_an_account_of_its_own(
    podman, server, census, network
):
    with network.left():
        boot = go_program(f"{GO_SDK}/container")
    image = go_image(podman, "localhost/go-worker:unprivileged", boot, user=4242)
    assert counts_of(census(server, image, "words")) == WORD_COUNTS


def test_googles_credentials_are_mounted(
    podman, start_server, docker_host, census, tmp_path
):
    (tmp_path / "key.json").write_text("open sesame\n")
    key = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key.json")}
    server = start_server(environment=docker_host | key)
    script = 'read words < "$GOOGLE_APPLICATION_CREDENTIALS"; echo "$words"; exit 3'
    image = script_image(podman, "localhost/reader:test", script)
    assert "open sesame" in failure_of(census(server, image, "words"))


def test_docker_tls_verify_makes_the_server_speak_tls(start_server, census, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    new = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(["openssl", *new, "-keyout", key, "-out", certificate], check=True)
    (tmp_path / "ca.pem").write_bytes(certificate.read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as engine:
        settings = {
            "DOCKER_HOST": f"tcp://127.0.0.1:{engine.getsockname()[1]}",
            "DOCKER_TLS_VERIFY": "1",
            "DOCKER_CERT_PATH": str(tmp_path),
        }
        census(start_server(environment=settings), "localhost/any", "words")
        engine.settimeout(FAILURE_SECONDS)
        with engine.accept()[0] as connection:
            assert connection.recv(2) == TLS_HANDSHAKE
