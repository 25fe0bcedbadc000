"""What `make test` sets up, on a PATH of stand-ins for the programs that it calls."""

import shutil
import subprocess

import pytest

from harness import ROOT

REAL = ["bash", "cp", "dirname", "env", "grep", "head", "make", "sort", "touch", "true"]
# The run ends at the first linter, which follows the set-up.
CARGO = """
case "$*" in
  --version) echo "cargo 1.100.0 (f2d3ce0bd 2026-03-21)" ;;
  *--version) test ! -e no-linters ;;
  *) echo "The linters start."; exit 1 ;;
esac
"""
# Is asked to start the browser at $3, or else Playwright's own.
NODE = """
if [ "$1" = --version ]; then echo v20.19.0
elif [ -n "$3" ]; then "$3"
else test -e downloaded -a ! -e no-libraries
fi
"""
APT_GET = 'if [ "$1" = install ]; then cp "$PATH/true" "$PATH/chromium"; fi'
STAND_INS = {
    "apt-cache": "echo '  Candidate: 156.0'",
    "apt-get": APT_GET,
    "cargo": CARGO,
    "cc": "",
    "go": "echo go version go1.26.8 linux/amd64",
    "id": "echo 0",
    "java": "echo openjdk 21 2023-09-19",
    "javac": "echo javac 17.0.15",
    "mvn": "",
    "node": NODE,
    "npm": "",
    "playwright": "touch downloaded",
    "python3": "echo Python 3.11.7",
    "rustup": "",
}
USER = {"id": "echo 1000"}
SUDO = '[ "$1" = -n ] && shift && "$@"'


@pytest.fixture
def make_test(tmp_path):
    """Runs it with some stand-ins changed or gone, and gives its output and calls."""
    programs, calls = tmp_path / "bin", tmp_path / "calls"
    for folder in ["bin", "ui/tests", "ui/node_modules"]:
        (tmp_path / folder).mkdir(parents=True)
    for file in ["Makefile", "ui/tests/set-up-chromium"]:
        shutil.copy(ROOT / file, tmp_path / file)
    (tmp_path / "ui/node_modules/.bin").symlink_to(programs)
    for name in REAL:
        (programs / name).symlink_to(shutil.which(name))

    def run(changes):
        for name, body in (STAND_INS | changes).items():
            if body is not None:
                note = f'echo "{name} $*" >> "{calls}"'
                (programs / name).write_text(f"#!/bin/sh\n{note}\n{body}\n")
                (programs / name).chmod(0o755)
        calls.write_text("")
        done = subprocess.run(
            [programs / "make", "-s", "-o", "venv", "-o", "ui/node_modules", "test"],
            cwd=tmp_path,
            env={"PATH": str(programs)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return done.stdout, calls.read_text().splitlines()

    return run


def installers(calls):
    starts = ("apt-get install", "playwright install", "rustup")
    return [" ".join(call.split()[:2]) for call in calls if call.startswith(starts)]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"google-chrome": ""}, []),
        ({}, ["apt-get install"]),
        ({"chromium-browser": "exit 1"}, ["apt-get install"]),
        ({"apt-get": f'{APT_GET}; [ "$1" != update ]'}, ["apt-get install"]),
        ({**USER, "sudo": SUDO}, ["apt-get install"]),
        ({**USER, "sudo": "exit 1"}, ["playwright install"]),
        (USER, ["playwright install"]),
        ({"apt-get": None}, ["playwright install"]),
        ({"apt-cache": "echo '  Candidate: (none)'"}, ["playwright install"]),
        ({"apt-get": "exit 100"}, ["apt-get install", "playwright install"]),
    ],
    ids=[
        "on the PATH",
        "root",
        "a stub on the PATH",
        "one source is down",
        "sudo",
        "sudo wants a password",
        "no sudo",
        "no apt",
        "no package",
        "apt fails",
    ],
)
def test_chromium_is_installed_once_by_the_first_way_that_works(
    make_test, changes, expected
):
    for wanted in (expected, []):
        output, calls = make_test(changes)
        assert "The linters start." in output
        assert installers(calls) == wanted


def test_a_download_that_does_not_start_gets_its_libraries(make_test, tmp_path):
    (tmp_path / "ui/no-libraries").touch()
    node = f'if [ "$2" = install-deps ]; then "$@"; exit; fi\n{NODE}'
    playwright = f'touch downloaded; [ "$1" = install ] || {shutil.which("rm")} no-lib*'
    output, calls = make_test({"apt-cache": "", "node": node, "playwright": playwright})
    assert "The linters start." in output
    assert installers(calls) == ["playwright install", "playwright install-deps"]


def test_missing_linters_are_added(make_test, tmp_path):
    (tmp_path / "no-linters").touch()
    output, calls = make_test({})
    assert "The linters start." in output
    assert "rustup component add rustfmt clippy" in calls


def test_without_rustup_missing_linters_are_named(make_test, tmp_path):
    (tmp_path / "no-linters").touch()
    output, _ = make_test({"rustup": None})
    assert "Install rustfmt and clippy" in output
    assert "The linters start." not in output


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({**USER, "playwright": "exit 1"}, "Install Chromium"),
        ({**USER, "playwright": ""}, "Install Chromium"),
        ({"cc": None}, "Install a C compiler"),
        ({"mvn": None}, "Install Apache Maven"),
        ({"node": None}, "Install Node.js 20.19"),
        ({"node": "echo v20.9.0"}, "Install Node.js 20.19"),
        ({"cargo": "echo cargo 1.63.0"}, "Install Rust 1.95"),
        ({"go": "echo go version go1.19.8 linux/amd64"}, "Install Go 1.26"),
        ({"javac": "echo javac 11.0.2"}, "Install a JDK"),
        ({"java": "exit 1"}, "Install a JDK"),
        ({"python3": "echo Python 3.9.2"}, "Install Python 3.11"),
        ({"python3": '[ "$1" = --version ] && echo 3.11.2'}, "its venv module"),
    ],
)
def test_what_cannot_be_set_up_is_named_before_any_build(make_test, changes, advice):
    output, _ = make_test(changes)
    assert advice in output
    assert "The linters start." not in output
