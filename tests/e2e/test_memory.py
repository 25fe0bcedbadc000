"""Jobs that are larger than the memory budget, and the disk that they spill to."""

import subprocess

import apache_beam as beam
import pytest

from e2e.jobs import Client
from e2e.notes import eventually
from e2e.processes import descriptors
from e2e.web import Site
from harness.server import binary

BUDGET = 1 << 20


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "spill"


@pytest.fixture
def server(folder):
    with Site(f"--memory_budget={BUDGET}B", f"--spill_dir={folder}") as running:
        yield running


def spill_files(server, folder):
    return [file for file in descriptors(server.process.pid) if str(folder) in file]


def blobs(p, count):
    pairs = beam.FlatMap(
        lambda _: ((n % 3, bytes([n]) * 100_000) for n in range(count))
    )
    return p | beam.Impulse() | pairs.with_output_types(tuple[int, bytes])


@pytest.mark.parametrize(
    "workload", ["shuffle", "bulk", "hotkey", "sliding", "sessions", "bags"]
)
def test_a_benchmark_workload_is_right_when_it_spills(go_workloads, server, workload):
    command = [go_workloads, f"--endpoint={server.endpoint}", workload, "0.1"]
    assert subprocess.run(command).returncode == 0
    assert eventually(lambda: server.get("server")["memory"]["spilled_bytes"] == 0)


def test_python_reads_a_group_that_comes_in_pages_twice(client):
    def twice(key, values):
        return key, sum(map(len, values)), sorted(value[0] for value in values)

    def build(p):
        return blobs(p, 255) | beam.GroupByKey() | beam.MapTuple(twice)

    expected = [(key, 8_500_000, list(range(key, 255, 3))) for key in range(3)]
    assert client.outputs(build) == expected


def test_no_paging(client):
    def build(p):
        groups = blobs(p, 255) | beam.GroupByKey()
        return groups | beam.MapTuple(lambda _, group: isinstance(group, list))

    assert client.outputs(build) == [False] * 3
    assert client.outputs(build, "--fresnel_no_paging") == [True] * 3


def test_a_side_input_is_looked_up_when_it_spills(client):
    def build(p):
        table = beam.pvalue.AsMultiMap(blobs(p, 90))
        keys = p | "Keys" >> beam.Create([0, 2, 5])
        return keys | beam.Map(lambda key, side: [v[0] for v in side[key]][-2:], table)

    assert client.outputs(build) == [[], [84, 87], [86, 89]]


def test_spill_files_have_no_names_and_end_with_their_job(client, server, folder, gate):
    def build(p):
        held = beam.pvalue.AsList(p | "Hold" >> beam.ptransform_fn(gate.pipeline)())
        return blobs(p, 100) | beam.Reshuffle() | beam.Map(lambda *_: None, held)

    job = client.submit(build)
    assert eventually(lambda: server.get(f"jobs/{job.id}")["memory"]["spilled_bytes"])
    assert spill_files(server, folder) and not list(folder.iterdir())
    job.cancel()
    assert eventually(lambda: not spill_files(server, folder))


def test_a_failing_disk_fails_its_job_and_names_the_folder(client, folder):
    folder.rmdir()
    told = client.submit(lambda p: blobs(p, 100) | beam.GroupByKey()).wait()
    assert "FAILED" in told and str(folder) in told
    assert Client(client.endpoint).is_healthy()


def test_a_folder_that_cannot_be_used_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    flags = ["--job_port=0", f"--spill_dir={tmp_path / 'file'}"]
    run = subprocess.run([binary(), *flags], capture_output=True, text=True)
    assert run.returncode == 1 and str(tmp_path / "file") in run.stderr
