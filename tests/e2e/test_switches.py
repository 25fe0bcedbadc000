"""Each optimization can be switched off, and options are declared and checked."""

import re
import time

import apache_beam as beam
import grpc
import pytest
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_job_api_pb2 as api
from apache_beam.portability.api import beam_provision_api_pb2 as provision_api
from apache_beam.portability.api import beam_provision_api_pb2_grpc as provision_rpc
from apache_beam.transforms import userstate
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.utils.timestamp import Timestamp

from e2e.following import committed, end_of
from e2e.jobs import Client
from e2e.notes import eventually
from e2e.sources import Poll
from e2e.tally import Tally, expected
from e2e.web import Site
from e2e.wiretap import Wiretap
from e2e.workers import process_flags, script
from fresnel_runner.watch import PollResult, Watch

SWITCHES = [
    f"fresnel_no_{name}"
    for name in (
        *("fusion", "lifting", "splitting", "cache_tokens", "embedding"),
        *("short_ids", "paging", "real_clock", "coder_check"),
    )
]


@pytest.fixture(scope="module")
def site():
    with Site("--memory_budget=32MiB") as running:
        yield running


@pytest.fixture
def client(site):
    with Client(site.endpoint) as connected:
        yield connected


@pytest.fixture
def wiretap(monkeypatch):
    return Wiretap(monkeypatch)


@pytest.fixture
def stages(site, client):
    def run(build, *flags):
        job = client.submit(build, *flags)
        assert job.wait() == "DONE"
        return site.get(f"jobs/{job.id}")["stages"]

    return run


def ones(p):
    return p | beam.Impulse() | "Ones" >> beam.FlatMap(lambda _: [("k", 1)] * 100)


def refusal(client, *flags):
    with pytest.raises(grpc.RpcError) as error:
        client.submit(ones, *flags)
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return error.value.details()


def test_no_fusion(stages):
    def are_fused(*flags):
        found = stages(lambda p: ones(p) | "Next" >> beam.Map(str), *flags)
        return any({"Ones", "Next"} <= set(stage["steps"]) for stage in found)

    assert are_fused()
    assert not are_fused("--fresnel_no_fusion")
    assert not are_fused("--experiments=fresnel_no_fusion")


def test_no_lifting(stages):
    def grouped(*flags):
        found = stages(lambda p: ones(p) | beam.CombinePerKey(sum), *flags)
        return [stage["elements_in"] for stage in found if stage["kind"] == "grouping"]

    assert grouped() == [1]
    assert grouped("--fresnel_no_lifting") == [100]


def test_no_splitting(client, wiretap):
    def endless(p):
        source = Poll(lambda n: time.sleep(0.01) or [n], pause=None)
        return p | beam.Impulse() | beam.ParDo(source) | beam.Reshuffle()

    def progress():
        return len(wiretap.requests("process_bundle_progress"))

    job = client.submit(endless)
    assert eventually(lambda: wiretap.requests("process_bundle_split"))
    usual = progress()
    job.cancel()
    job.wait()
    wiretap.instructions.clear()
    job = client.submit(endless, "--fresnel_no_splitting")
    assert eventually(lambda: progress() > usual + 1)
    assert wiretap.requests("process_bundle_split") == []
    job.cancel()


def test_no_cache_tokens(client, wiretap, tmp_path):
    def has_tokens(*flags):
        wiretap.instructions.clear()
        assert client.submit(tally.pipeline, *flags).wait() == "DONE"
        return any(r.cache_tokens for r in wiretap.requests("process_bundle"))

    tally = Tally.within(tmp_path)
    tally.feed.add([0, 1, None])
    assert has_tokens()
    assert not has_tokens("--fresnel_no_cache_tokens")


def test_no_embedding(client, wiretap):
    def claim_to_read_them(proto):
        urn = common_urns.protocols.CONTROL_REQUEST_ELEMENTS_EMBEDDING.urn
        for environment in proto.components.environments.values():
            environment.capabilities.append(urn)

    job = client.submit(ones, "--fresnel_no_embedding", edit=claim_to_read_them)
    assert job.wait() == "DONE"
    # Python cannot in fact, so its first bundle now waits for ever.
    job = client.submit(ones, edit=claim_to_read_them)
    assert eventually(lambda: wiretap.requests("process_bundle")[-1].elements.data)
    job.cancel()


def test_no_short_ids(client, tmp_path, notes):
    def offered(*flags):
        (tmp_path / "notes").unlink(missing_ok=True)
        job = client.submit(ones, *process_flags(boot, NOTES=str(notes.path)), *flags)
        (arguments,) = notes.await_count()
        given = dict(re.findall(r"--(\w+)=(\S+)", arguments))
        with grpc.insecure_channel(given["provision_endpoint"]) as channel:
            provision = provision_rpc.ProvisionServiceStub(channel).GetProvisionInfo
            request = provision_api.GetProvisionInfoRequest()
            info = provision(request, metadata=[("worker_id", given["id"])]).info
        job.cancel()
        return short_ids in info.runner_capabilities

    # The test stands in for the worker, which only says how it was called.
    boot = script(tmp_path / "boot", 'echo "\'$*\'" >>"$NOTES"', "exec sleep 60")
    short_ids = common_urns.runner_protocols.MONITORING_INFO_SHORT_IDS.urn
    assert offered()
    assert not offered("--fresnel_no_short_ids")


def test_no_real_clock(client):
    class Tomorrow(beam.DoFn):
        ALARM = userstate.TimerSpec("alarm", TimeDomain.REAL_TIME)

        def process(self, _, alarm=beam.DoFn.TimerParam(ALARM)):
            alarm.set(Timestamp.now() + 86_400)

        @userstate.on_timer(ALARM)
        def ring(self):
            yield "rung"

    def build(p):
        return ones(p) | beam.ParDo(Tomorrow())

    assert client.outputs(build, "--fresnel_no_real_clock") == ["rung"]


def test_portable_watch(stages):
    def kinds(*flags):
        watch = Watch(lambda _: PollResult.complete(["a"]), poll_interval=1)
        return {s["kind"] for s in stages(lambda p: p | beam.Impulse() | watch, *flags)}

    assert "watch" in kinds()
    assert "watch" not in kinds("--fresnel_portable_watch")


def test_with_everything_off_the_result_is_the_same(client, tmp_path):
    tally = Tally.within(tmp_path)
    tally.feed.add([*range(40), None])
    job = client.submit(tally.pipeline, *(f"--{name}" for name in SWITCHES))
    assert end_of(job) == "DONE"
    assert tally.result() == expected(40)
    assert committed(job, "collected") == 40


def test_every_option_is_described(client):
    request = api.DescribePipelineOptionsRequest()
    options = {
        o.name: o for o in client.service.DescribePipelineOptions(request).options
    }
    flags = {*SWITCHES, "update", "fresnel_pedantic", "fresnel_portable_watch"}
    valued = {"checkpointing_interval", "transform_name_mapping", "fresnel_retries"}
    valued |= {"fresnel_strict", "fresnel_remote", "fresnel_debug"}
    assert flags | valued <= options.keys()
    assert all(option.description for option in options.values())
    assert {options[name].type for name in flags} == {api.PipelineOptionType.BOOLEAN}


def test_a_misspelt_option_is_refused_with_the_nearest_name(client):
    reason = refusal(client, "--experiments=fresnel_no_fuzion")
    assert "fresnel_no_fuzion" in reason
    assert "Did you mean 'fresnel_no_fusion'?" in reason


@pytest.mark.parametrize(
    "given",
    [
        "fresnel_retries=many",
        "fresnel_retries=-1",
        "fresnel_strict=very",
        "fresnel_debug=control+gossip",
        "checkpointing_interval=soon",
        "transform_name_mapping=[",
    ],
)
def test_a_bad_value_is_refused_with_its_option(client, given):
    assert given.partition("=")[0] in refusal(client, f"--experiments={given}")
