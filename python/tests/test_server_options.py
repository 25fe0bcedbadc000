"""The server's own options reach it, and a remote job gets Beam's workers."""

import sys

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.testing.util import assert_that, equal_to

from e2e.web import Site
from fresnel_runner import FresnelResult, FresnelRunner, JobError
from harness.server import free_port
from pipelines import pipeline


def run_small(*flags, **options):
    with pipeline(*flags, **options) as p:
        assert_that(p | beam.Create([1, 2]) | beam.CombineGlobally(sum), equal_to([3]))
    return p.result


@pytest.mark.parametrize(
    ("flags", "options", "words"),
    [
        (["--fresnel_strict", "--direct_num_workers=1"], {}, "with seed"),
        (["--fresnel_strict=41"], {}, "with seed 41"),
        (["--fresnel_strict", "42"], {}, "with seed 42"),
        (["--experiments=fresnel_strict=43"], {}, "with seed 43"),
        ([], {"fresnel_strict": 44}, "with seed 44"),
    ],
    ids=["bare", "equals", "space", "experiment", "keyword"],
)
def test_an_option_arrives_however_it_is_given(caplog, flags, options, words):
    run_small("--direct_num_workers=1", *flags, **options)
    assert f"Strict mode, {words}" in caplog.text


def test_a_misspelt_flag_is_refused():
    with pytest.raises(JobError, match="Did you mean 'fresnel_no_fusion'"):
        run_small("--fresnel_no_fuzion")


@pytest.mark.parametrize(
    ("flags", "options", "meant"),
    [
        (["--checkpoint_interval=1000"], {}, "checkpointing_interval"),
        (["--checkpoint_interval_ms", "1000"], {}, "checkpointing_interval"),
        (["--checkpointingInterval=1000"], {}, "checkpointing_interval"),
        (["--experiments=checkpoint_interval=1000"], {}, "checkpointing_interval"),
        ([], {"checkpoint_interval": 1000}, "checkpointing_interval"),
        (["--fresnel-retries=3"], {}, "fresnel_retries"),
        ([], {"frensel_strict": True}, "fresnel_strict"),
        (["--udpate"], {}, "update"),
    ],
    ids=str,
)
def test_a_near_miss_of_an_option_is_refused(flags, options, meant):
    with pytest.raises(JobError, match=f"Did you mean '{meant}'"):
        run_small(*flags, **options)


def test_an_option_that_is_declared_or_unlike_ours_is_taken():
    class Direct(PipelineOptions):
        @classmethod
        def _add_argparse_args(cls, parser):
            parser.add_argument("--checkpoints-interval")

    class Indirect(StandardOptions):
        @classmethod
        def _add_argparse_args(cls, parser):
            parser.add_argument("--checkpoint_intervals")

    declared = ["--checkpoints-interval=1", "--checkpoint_intervals=1"]
    unlike = [
        "--checkpointing_mode=EXACTLY_ONCE",
        "--date=1",
        "--update_db",
        "--retries=1",
    ]
    assert run_small(*declared, *unlike, checkpoints_interval=2).state == "DONE"


def test_the_pytest_plugins_flags_are_not_taken_for_options(monkeypatch):
    pytest.importorskip("fresnel_runner.pytest_plugin")
    monkeypatch.setattr(sys, "argv", ["pytest", "--fresnel-strict", "--fresnel-seed=1"])
    with beam.Pipeline(FresnelRunner(), PipelineOptions()) as p:
        _ = p | beam.Impulse()
    assert p.result.state == "DONE"


def test_its_workers_pass_the_pedantic_mode():
    assert run_small("--fresnel_pedantic").state == "DONE"


def test_a_remote_job_runs_on_beams_own_loopback_worker():
    with Site() as far, Site(f"--remote=far={far.endpoint}") as near:
        result = run_small(
            f"--job_endpoint={near.endpoint}",
            "--experiments=fresnel_remote=far",
            # Unknown to Fresnel, as most options of another runner are.
            "--parallelism=2",
            "--checkpoint_interval=2",
        )
        assert not isinstance(result, FresnelResult)
        assert [job["state"] for job in far.get("jobs")] == ["DONE"]
        assert [job["name"] for job in near.get("jobs")] != ["job"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--fresnel_remote=nope"], "nope"),
        (["--fresnel_remote=far"], "'far'.* cannot be reached"),
        (["--fresnel_remote=far", "--fresnel-retries=1"], "Did you mean"),
    ],
)
def test_a_remote_job_that_is_refused_raises_a_job_error(flags, words):
    with Site(f"--remote=far=127.0.0.1:{free_port()}") as near:  # noqa: SIM117
        with pytest.raises(JobError, match=words):
            run_small(f"--job_endpoint={near.endpoint}", *flags)


def test_a_remote_job_needs_an_endpoint():
    with pytest.raises(ValueError, match="fresnel_remote needs --job_endpoint"):
        run_small("--fresnel_remote=far")
