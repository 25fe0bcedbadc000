"""A server touches only what Fresnel made, and refuses a folder that is not its own."""

import os
import stat
import subprocess
import time

import pytest

from e2e.durable import Durable
from e2e.jobs import Client
from e2e.notes import PATIENCE_SECONDS
from e2e.strangers import NOBODY, can_be_nobody
from harness.server import binary

LONG_AGO = (time.time() - 40 * 86_400,) * 2


def start_and_stop(*flags, **how):
    command = [binary(), "--job_port=0", "--web_port=0", "--attached", *flags]
    return subprocess.run(
        command,
        input="",
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        **how,
    )


def listing(folder):
    return {
        path: (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def add_users_files(folder):
    names = ["job-2026-report", "import.failed", "job-0123456789ab.failed"]
    for name in [*(f"jobs/{name}" for name in names), "servers"]:
        (folder / name).mkdir(parents=True)
        (folder / name / "main.py").write_text("print('my only copy')\n")
        os.utime(folder / name, LONG_AGO)
    (folder / "servers" / "empty").touch()


def test_a_folder_with_other_files_is_refused_and_left_as_it_is(tmp_path):
    add_users_files(tmp_path)
    before = listing(tmp_path)
    run = start_and_stop(f"--state_dir={tmp_path}")
    assert run.returncode > 0
    assert "not Fresnel's" in run.stderr
    assert listing(tmp_path) == before


def test_other_files_in_a_state_folder_are_left_as_they_are(tmp_path):
    add_users_files(tmp_path / "state")
    before = listing(tmp_path / "state")
    (tmp_path / "state" / "format").write_text("Fresnel state, format 1\n")
    with Durable(tmp_path) as site:
        assert Client(site.endpoint).is_healthy()
        assert len(site.get("jobs")) == 1
    assert before.items() <= listing(tmp_path / "state").items()


def test_an_empty_folder_keeps_its_mode_and_gets_only_private_files(tmp_path):
    (tmp_path / "state").mkdir(0o755)
    (tmp_path / "state" / "lost+found").mkdir(0o700)
    with Durable(tmp_path) as site:
        assert Client(site.endpoint).is_healthy()
    modes = {p.name: stat.S_IMODE(m) for p, (m, _) in listing(site.state).items()}
    assert "history.sqlite3" in modes
    assert {name: mode for name, mode in modes.items() if mode & 0o77} == {
        "state": 0o755
    }


@pytest.mark.skipif(not can_be_nobody(), reason="needs a second account")
def test_another_accounts_folder_is_refused(tmp_path):
    os.chown(tmp_path, NOBODY, NOBODY)
    run = start_and_stop(f"--state_dir={tmp_path}")
    assert run.returncode > 0
    assert "another account" in run.stderr


@pytest.mark.parametrize("flag", ["state_dir", "spill_dir"])
def test_a_tilde_is_the_home_folder(tmp_path, flag):
    environment = {**os.environ, "HOME": str(tmp_path / "home")}
    run = start_and_stop(f"--{flag}=~/x", cwd=tmp_path, env=environment)
    assert run.returncode == 0
    assert (tmp_path / "home" / "x").is_dir()
    assert not (tmp_path / "~").exists()


@pytest.mark.parametrize("folder", ["state", ""])
def test_a_resume_that_names_no_job_gets_a_warning(tmp_path, folder):
    run = start_and_stop(f"--state_dir={folder}", "--resume=job-lost", cwd=tmp_path)
    assert run.returncode == 0
    assert '"job-lost" names no job' in run.stderr
