"""Jobs that go on from a checkpoint when their server is started again."""

import contextlib
import json
import signal
import subprocess

import apache_beam as beam
import grpc
import pytest

from e2e.artifacts import staging
from e2e.durable import CHECKPOINTS, Durable
from e2e.feeds import Feed
from e2e.following import await_message, committed, end_of, messages, outcome
from e2e.jobs import Client, Job
from e2e.notes import eventually
from e2e.processes import is_running
from e2e.tally import Tally, expected
from e2e.workers import BOOT, process_flags, script
from fresnel_runner.watch import PollResult, Watch
from harness.server import binary


@pytest.fixture
def site(tmp_path):
    with Durable(tmp_path) as running:
        yield running


@pytest.fixture
def tally(tmp_path):
    return Tally.within(tmp_path)


def under_way(site, tally, *flags, edit=None):
    """A job whose checkpoint has closed windows, open groups, state and timers."""
    id = site.submit(tally.pipeline, CHECKPOINTS, *flags, edit=edit)
    tally.advance(range(45))
    assert eventually(lambda: committed(site.job(id), "collected") == 45)
    site.await_checkpoint(id)
    return id


def assert_it_finishes(job, tally):
    tally.feed.add(range(45, 70))
    tally.feed.close()
    assert outcome(job) == "DONE"
    assert tally.result() == expected(70)
    assert committed(job, "collected") == 70
    assert tally.seen.read().count(0) == 1, "it began again"


def damage(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def test_it_resumes_on_an_external_pool(site, tally, pool):
    id = under_way(site, tally, *pool.flags)
    site.restart()
    await_message(site.job(id), "resumed from checkpoint")
    assert_it_finishes(site.job(id), tally)
    assert eventually(lambda: not list(site.state.glob(f"jobs/{id}*")))


def test_it_resumes_on_a_new_process_with_its_artifacts(site, tally, tmp_path, notes):
    original, staged = tmp_path / "lens", tmp_path / "staged"
    original.write_text("ground glass")
    staged.mkdir()
    boot = script(tmp_path / "boot", 'echo $$ >>"$PIDS"', BOOT)
    flags = process_flags(boot, PIDS=str(notes.path), STAGED=str(staged))
    id = under_way(site, tally, *flags, edit=staging(original))
    original.unlink()
    (staged / "lens").unlink()
    site.restart()
    assert_it_finishes(site.job(id), tally)
    assert (staged / "lens").read_text() == "ground glass"
    assert len(notes.read()) == 2
    assert eventually(lambda: not any(map(is_running, notes.read())))


def test_sigterm_suspends_only_jobs_with_checkpoints(site, tally, gate):
    id, plain = under_way(site, tally), site.submit(gate.pipeline)
    gate.await_arrival()
    stream = site.job(id).state_stream()
    next(stream)
    site.restart(signal.SIGTERM)
    with pytest.raises(grpc.RpcError) as loss:
        list(stream)
    assert loss.value.code() == grpc.StatusCode.UNAVAILABLE
    assert site.job(plain).state() == "CANCELLED"
    assert_it_finishes(site.job(id), tally)


def test_a_cancelled_job_stays_cancelled(site, tally):
    id = under_way(site, tally)
    site.job(id).cancel()
    assert end_of(site.job(id)) == "CANCELLED"
    site.restart(signal.SIGTERM)
    assert site.job(id).state() == "CANCELLED"
    assert site.checkpoints(id) == {}


def test_a_damaged_checkpoint_gives_way_to_the_one_before(site, tally):
    id = under_way(site, tally)
    site.end(signal.SIGTERM)
    before, newest = sorted(site.checkpoints(id))
    damage(site.checkpoints(id)[newest])
    site.start()
    assert await_message(site.job(id), "is damaged")[0] == "WARNING"
    await_message(site.job(id), f"resumed from checkpoint {before}")
    assert_it_finishes(site.job(id), tally)


def test_a_job_with_no_sound_checkpoint_fails_and_keeps_its_files(site, tally):
    id = under_way(site, tally)
    site.end(signal.SIGTERM)
    for file in site.checkpoints(id).values():
        damage(file)
    site.start()
    assert end_of(site.job(id)) == "FAILED"
    assert any("damaged" in text for _, text in messages(site.job(id)))
    assert eventually((site.state / "jobs" / f"{id}.failed").is_dir)


def test_an_attached_server_resumes_only_what_it_is_told_to(site, tally):
    @contextlib.contextmanager
    def attached(*flags):
        usual = ["--job_port=0", "--serve_http=false", f"--state_dir={site.state}"]
        command = [binary(), *usual, "--attached", *flags]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, **pipes) as process:
            yield Client(json.loads(process.stdout.readline())["job_endpoint"])

    id = under_way(site, tally)
    site.end(signal.SIGTERM)
    suspended = site.checkpoints(id)
    with attached() as client:
        assert client.is_healthy()
    assert site.checkpoints(id) == suspended
    with attached("--resume", id) as client:
        await_message(Job(id, client.service, None), "resumed from checkpoint")
        tally.advance(range(45, 50))
    site.start()
    assert site.job(id).state() == "CANCELLED"


def test_watch_remembers_what_it_has_emitted(site, notes):
    listing = notes.beside("listing")

    def build(p):
        watch = Watch(lambda _: PollResult.incomplete(listing.read()), 0.02)
        return p | beam.Impulse() | watch | beam.Values() | beam.Map(notes.write)

    Feed(listing).add("ab")
    id = site.submit(build, CHECKPOINTS)
    notes.await_count(2)
    assert eventually(lambda: committed(site.job(id), "duplicates") >= 10)
    site.await_checkpoint(id)
    site.restart()
    listing.write("c")
    assert eventually(lambda: "c" in notes.read())
    site.job(id).drain()
    assert outcome(site.job(id)) == "DRAINED"
    assert sorted(notes.read()) == ["a", "b", "c"]
    assert committed(site.job(id), "new_outputs") == 3
