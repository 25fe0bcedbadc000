"""The same jobs on Fresnel and, handed on by Fresnel, on a real Flink cluster."""

import ast
import subprocess
from functools import cached_property
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.transforms import userstate
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from e2e.jobs import Client
from e2e.notes import Gate
from e2e.web import Site
from flink.cluster import flink_cluster
from flink.jvm import classpath
from fresnel_runner.watch import PollResult, Watch
from jobs import pipeline_on
from waiting import eventually

pytestmark = pytest.mark.timeout(300)


def batch(pipeline, folder):
    lines = ["red light green light", "white light", "red buoy"]
    return (
        pipeline
        | beam.Create(lines)
        | beam.FlatMap(str.split)
        | beam.combiners.Count.PerElement()
    )


class SumOfWindow(beam.DoFn):
    VALUES = userstate.BagStateSpec("values", beam.coders.VarIntCoder())
    END = userstate.TimerSpec("end", userstate.TimeDomain.WATERMARK)

    def process(
        self,
        element,
        window=beam.DoFn.WindowParam,
        values=beam.DoFn.StateParam(VALUES),
        end=beam.DoFn.TimerParam(END),
    ):
        values.add(element[1])
        end.set(window.max_timestamp())

    @userstate.on_timer(END)
    def emit(
        self,
        key=beam.DoFn.KeyParam,
        window=beam.DoFn.WindowParam,
        values=beam.DoFn.StateParam(VALUES),
    ):
        yield key, int(window.start), sum(values.read())


def stateful(pipeline, folder):
    readings = [("a", 1, 3), ("b", 2, 5), ("a", 4, 12), ("a", 8, 9), ("b", 16, 20)]
    return (
        pipeline
        | beam.Create(readings, reshuffle=False)
        | beam.MapTuple(
            lambda key, value, time: TimestampedValue((key, value), time)
        ).with_output_types(tuple[str, int])
        | beam.WindowInto(FixedWindows(10))
        | beam.ParDo(SumOfWindow())
    )


def list_one_more(tally: str) -> PollResult[int]:
    """Lists [0], [0, 1], and at last [0, 1, 2]. The file `tally` counts the polls."""
    with open(tally, "ab") as polls:
        polls.write(b".")
        count = polls.tell()
    listing = list(range(min(count, 3)))
    return PollResult.incomplete(listing) if count < 3 else PollResult.complete(listing)


def watch(pipeline, folder):
    return (
        pipeline
        | beam.Create([str(folder / "east"), str(folder / "west")], reshuffle=False)
        | Watch(list_one_more, poll_interval=0.2)
        | beam.MapTuple(lambda tally, output: (Path(tally).name, output))
    )


EXPECTED = {
    batch: [("buoy", 1), ("green", 1), ("light", 3), ("red", 2), ("white", 1)],
    stateful: [("a", 0, 9), ("a", 10, 4), ("b", 0, 2), ("b", 20, 16)],
    watch: [(tally, output) for tally in ("east", "west") for output in (0, 1, 2)],
}
each_job = pytest.mark.parametrize("job", EXPECTED)


def append(element, path):
    with open(path, "a") as lines:
        lines.write(f"{element!r}\n")


class Run:
    """A job that has been submitted."""

    def __init__(self, job, server, folder, **options):
        self._outputs = folder / "outputs"
        self._outputs.touch()
        streaming = job is not batch
        pipeline = pipeline_on(
            server, job_name=job.__name__, streaming=streaming, **options
        )
        _ = job(pipeline, folder) | beam.Map(append, str(self._outputs))
        self._result = pipeline.run()

    @cached_property
    def outputs(self):
        assert self._result.wait_until_finish() == "DONE"
        return sorted(map(ast.literal_eval, self._outputs.read_text().splitlines()))


@pytest.fixture(scope="module")
def cluster(network, tmp_path_factory):
    with network.left():
        jars = classpath()
    with flink_cluster(jars, tmp_path_factory.mktemp("flink")) as cluster:
        yield cluster
        print(cluster.last_lines())


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    log = tmp_path_factory.mktemp("fresnel") / "server.log"
    with Site(f"--remote=flink={cluster.endpoint}", log=log) as server:
        yield server
    print(log.read_text(errors="replace"))


@pytest.fixture(scope="module")
def on_flink(server, tmp_path_factory):
    """Every job, side by side, since Flink takes its time over each."""
    options = {"experiments": ["fresnel_remote=flink"], "parallelism": 2}
    return {
        job: Run(job, server, tmp_path_factory.mktemp(job.__name__), **options)
        for job in EXPECTED
    }


@each_job
def test_results_on_fresnel(job, start_server, tmp_path):
    assert Run(job, start_server(), tmp_path).outputs == EXPECTED[job]


@each_job
def test_results_on_flink(job, on_flink, cluster):
    assert on_flink[job].outputs == EXPECTED[job]

    known = cluster.get("/jobs/overview")["jobs"]
    (ran,) = [each for each in known if each["name"] == job.__name__]
    assert ran["state"] == "FINISHED"


@pytest.fixture
def all_ended(on_flink):
    assert all(run.outputs for run in on_flink.values())


def test_fresnel_lists_the_jobs_as_remote(all_ended, server):
    listed = {job["name"]: job["remote"] for job in server.get("jobs")}
    assert listed == {job.__name__: "flink" for job in EXPECTED}


def test_both_task_managers_take_part(all_ended, cluster):
    used = set()
    for job in cluster.get("/jobs")["jobs"]:
        path = f"/jobs/{job['id']}"
        for vertex in cluster.get(path)["vertices"]:
            subtasks = cluster.get(f"{path}/vertices/{vertex['id']}")["subtasks"]
            used |= {subtask["taskmanager-id"] for subtask in subtasks}
    assert len(used) == 2


def test_the_cluster_listens_only_on_loopback(cluster):
    sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    addresses = [line.split()[3] for line in sockets if '"java"' in line]
    assert cluster.endpoint in addresses
    assert {address.rpartition(":")[0] for address in addresses} == {"127.0.0.1"}


def test_a_cancel_stops_the_job_in_flink_and_no_other_of_its_name(
    all_ended, server, cluster, tmp_path
):
    def states():
        known = cluster.get("/jobs/overview")["jobs"]
        return sorted(job["state"] for job in known if job["name"] == "twin")

    gates = [Gate(tmp_path / name) for name in ("cancelled", "spared")]
    flags = ["--fresnel_remote=flink", "--parallelism=1", "--job_name=twin"]
    cancelled, spared = (
        Client(server.endpoint).submit(gate.pipeline, *flags) for gate in gates
    )
    try:
        eventually(lambda: states() == ["RUNNING"] * 2, "both to run", seconds=120)
        cancelled.cancel()
        eventually(lambda: cancelled.state() == "CANCELLED", "the end", seconds=200)
        assert states() == ["CANCELED", "RUNNING"]
    finally:
        for gate in gates:
            gate.open()
    assert spared.wait() == "DONE"
