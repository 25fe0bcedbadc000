"""Whom the server admits when it runs in its image, under an account of its own."""

import socket
import urllib.error
import urllib.request

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.portable_runner import PortableRunner

from e2e.strangers import NOBODY, through_nobody
from harness.server import binary
from images import server_image
from podman import podman_service
from waiting import eventually

JOB_PORT, WEB_PORT = 8073, 8074


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@pytest.fixture
def serve(tmp_path):
    with podman_service(tmp_path / "podman.log") as podman:
        image = server_image(podman, "localhost/fresnel:test", binary())

        def start(*flags):
            podman.run("run", "--detach", "--network=host", image, *flags)
            eventually(lambda: is_listening("127.0.0.1", WEB_PORT), "the server")

        yield start
        podman.remove_containers()


def status_for_nobody():
    with through_nobody(WEB_PORT) as port:
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/").status
        except urllib.error.HTTPError as refusal:
            return refusal.code


def test_with_no_flag_it_admits_no_other_account_and_stays_on_loopback(serve):
    serve()
    assert status_for_nobody() == 403
    assert not is_listening("127.0.0.2", JOB_PORT)


@pytest.mark.parametrize(
    "flags", [[f"--allow_user={NOBODY}"], ["--host=0.0.0.0", "--allow_user=anyone"]]
)
def test_an_account_that_it_is_told_of_runs_a_pipeline(serve, flags):
    serve(*flags)
    assert status_for_nobody() == 200
    with through_nobody(JOB_PORT) as port:
        options = PipelineOptions(
            job_endpoint=f"127.0.0.1:{port}",
            environment_type="LOOPBACK",
            sdk_location="container",
        )
        pipeline = beam.Pipeline(PortableRunner(), options)
        _ = pipeline | beam.Create([1, 2]) | beam.CombineGlobally(sum)
        assert pipeline.run().wait_until_finish() == "DONE"
