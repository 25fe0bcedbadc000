"""What the script has set at run time, which all of a job's workers must see alike."""

import contextlib
import threading
from dataclasses import dataclass
from typing import Any

from apache_beam.portability.api import beam_runner_api_pb2

from fresnel_runner.internals import pickling
from fresnel_runner.workers import process_settings, thread_settings
from fresnel_runner.workers.modules.patches import patched
from fresnel_runner.workers.modules.receiver import Receiver
from fresnel_runner.workers.modules.sender import NotCarried, Sender
from fresnel_runner.workers.parent import Parent
from fresnel_runner.workers.thread_settings import ThreadSettings


@dataclass(frozen=True)
class Carried:
    """As a worker process is sent it. That asks for the modules' contents later."""

    module_files: dict[str, str | None]
    patches: set[str]
    """What the user's code has replaced in libraries."""
    process_settings: dict[str, bytes]
    thread_settings: dict[str, bytes]


class Carrier:
    """The submitting process's side. It is made in the thread that calls `run()`."""

    def __init__(
        self,
        pipeline: beam_runner_api_pb2.Pipeline,
        has_processes: bool,
        is_eager: bool,
    ) -> None:
        self._pipeline: beam_runner_api_pb2.Pipeline | None = pipeline
        self.threads = ThreadSettings(process_settings.read(thread_settings.SETTINGS))
        self._has_processes = has_processes
        self._is_eager = is_eager
        self._lock = threading.Lock()
        self._patches: set[str] | None = None
        self._taken: tuple[Sender, dict[str, Any]] | None = None
        self._failure: str | None = None
        """Why nothing was taken. A second try would see what the job has written."""

    def prepare_thread(self) -> None:
        """Called in this process's workers before each instruction."""
        if self._has_processes:
            # It is raised again if a worker process is wanted.
            with contextlib.suppress(NotCarried):
                self._take()
        self.threads.enter()

    def _take(self) -> tuple[Sender, dict[str, Any]]:
        """Waits until a worker is about to begin, and so holds what that one sees."""
        with self._lock:
            if self._taken is None and self._failure is None:
                pipeline = self._pipeline or beam_runner_api_pb2.Pipeline()
                try:
                    settings = process_settings.read(process_settings.SETTINGS)
                    self._taken = Sender(pipeline, self._is_eager), settings
                except Exception as error:
                    self._failure = f"reading it raised {error!r}"
            if self._taken is None:
                raise NotCarried("the state of your program", self._failure)
            return self._taken

    @property
    def modules(self) -> Sender:
        return self._take()[0]

    def used_modules(self, loaded: list[str]) -> list[str]:
        return self.modules.used_modules(loaded)

    def pack(self) -> Carried:
        modules, settings = self._take()
        with self._lock:
            if self._patches is None:
                self._patches = patched()
        return Carried(
            modules.files, self._patches, _dump(settings), _dump(self.threads.values)
        )

    def close(self) -> None:
        with self._lock:
            taken, self._taken = self._taken, None
            self._has_processes, self._pipeline = False, None
        if taken:
            taken[0].close()


def _dump(values: dict[str, Any]) -> dict[str, bytes]:
    pickles = {}
    for name, value in values.items():
        try:
            pickles[name] = pickling.dumps(value)
        except Exception as error:
            raise NotCarried(name, str(error)) from None
    return pickles


def _load(pickles: dict[str, bytes]) -> dict[str, Any]:
    values = {}
    for name, pickled in pickles.items():
        try:
            values[name] = pickling.loads(pickled)
        except Exception as error:
            raise NotCarried(name, f"unpickling it raised {error!r}") from error
    return values


def take_on(carried: Carried, parent: Parent) -> ThreadSettings:
    """A worker process's side. The settings come last, since an import may set some."""
    receiver = Receiver(parent, carried.module_files)
    receiver.start()
    # The import of one of the user's modules may have made the same patch here.
    if carried.patches and (missing := carried.patches - patched()):
        raise NotCarried(min(missing), "your code has replaced it in its library")
    of_process, of_threads = map(
        _load, (carried.process_settings, carried.thread_settings)
    )

    def write() -> None:
        process_settings.write(process_settings.SETTINGS, of_process)
        process_settings.write(thread_settings.SETTINGS, of_threads)

    write()
    receiver.after_import = write
    return ThreadSettings(of_threads)
