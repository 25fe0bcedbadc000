"""Assembles container images from this machine's files, so no base image is needed."""

import importlib.metadata
import io
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from podman import Podman

# In every SDK image at /words, where a pipeline that ran elsewhere cannot find it.
WORDS = "lens prism lens mirror lens prism"
WORD_COUNTS = {"lens": 3, "prism": 2, "mirror": 1}

SDK_TEXTS = {
    "/words": WORDS,
    # The SDKs' Go code panics when it cannot look its user up.
    "/etc/passwd": "root:x:0:0::/tmp:/boot\nworker:x:4242:0::/tmp:/boot\n",
}
UNUSED_IN_STANDARD_LIBRARY = re.compile(r"site-packages|test|idlelib|config-.*")


def go_image(podman: Podman, name: str, boot: Path, user: int = 0) -> str:
    """An image that runs the Go SDK's boot program."""
    settings = ['ENTRYPOINT ["/boot"]', f"USER {user}", "WORKDIR /tmp"]
    return _image(podman, name, {"/boot": boot}, SDK_TEXTS, settings)


def python_image(podman: Podman, name: str, boot: Path) -> str:
    """An image with the Python SDK's boot program, this interpreter and its Beam."""
    home = Path(sys.base_prefix)
    library = Path(sysconfig.get_path("stdlib"))
    interpreter = Path(sys.executable).resolve()
    files = {"/boot": boot, f"{home}/bin/python": interpreter}
    for file in _standard_library(library):
        files[str(file)] = file
    for distribution in _with_requirements(["apache-beam", "pip"]):
        for entry in distribution.files or []:
            file = Path(str(entry.locate()))
            if ".." not in entry.parts and file.is_file():
                files[f"/packages/{entry}"] = file
    extensions = [file for file in files.values() if file.suffix == ".so"]
    libraries = _libraries([interpreter, *extensions])
    packaged = set(files.values())
    files |= {str(file): file for file in libraries if file.resolve() not in packaged}
    settings = [
        'ENTRYPOINT ["/boot"]',
        f"ENV PATH={home}/bin",
        "ENV PYTHONPATH=/packages",
        "ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1",
    ]
    return _image(podman, name, files, SDK_TEXTS, settings)


def script_image(podman: Podman, name: str, script: str) -> str:
    """An image that runs a shell script in place of a worker."""
    shell = Path("/bin/sh")
    files = {str(file): file for file in [shell, *_libraries([shell])]}
    settings = ['ENTRYPOINT ["/bin/sh", "/script"]']
    return _image(podman, name, files, {"/script": script}, settings)


def server_image(podman: Podman, name: str, server: Path) -> str:
    """The last stage of the project's Dockerfile, around a server that is built."""
    files = {str(file): file for file in _libraries([server])}
    files["/usr/local/bin/fresnel"] = server
    lines = (Path(__file__).parents[2] / "Dockerfile").read_text().splitlines()
    settings = [
        line for line in lines if line.startswith(("USER", "ENTRYPOINT", "CMD"))
    ]
    return _image(podman, name, files, {}, [*settings, "ENV XDG_DATA_HOME=/tmp"])


def _image(
    podman: Podman,
    name: str,
    files: Mapping[str, Path],
    texts: Mapping[str, str],
    settings: Iterable[str],
) -> str:
    with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
        with tarfile.open(archive.name, "w", dereference=True) as tar:
            for path, file in files.items():
                tar.add(file, path)
            temporary = tarfile.TarInfo("tmp")
            temporary.type, temporary.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(temporary)
            for path, text in texts.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.size = len(text.encode())
                tar.addfile(entry, io.BytesIO(text.encode()))
        changes = [f"--change={setting}" for setting in settings]
        podman.run("import", *changes, archive.name, name)
    return name


def _standard_library(folder: Path) -> Iterator[Path]:
    for part in folder.iterdir():
        if not UNUSED_IN_STANDARD_LIBRARY.fullmatch(part.name):
            files = [part, *part.rglob("*")]
            yield from (f for f in files if f.is_file() and ".opt-" not in f.name)


def _with_requirements(names: list[str]) -> Iterable[importlib.metadata.Distribution]:
    """The named distributions and all that they need, extras aside."""
    found: dict[str, importlib.metadata.Distribution] = {}
    while names:
        name = canonicalize_name(names.pop())
        if name not in found:
            found[name] = importlib.metadata.distribution(name)
            for needed in map(Requirement, found[name].requires or []):
                if not needed.marker or needed.marker.evaluate({"extra": ""}):
                    names.append(needed.name)
    return found.values()


def _libraries(programs: Iterable[Path]) -> set[Path]:
    """The shared libraries that the programs load, the loader included."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
