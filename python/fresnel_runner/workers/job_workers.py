"""One job's workers, from the server's first call for one to the job's end."""

import logging
import threading
from collections.abc import Callable

from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.transforms.environments import python_sdk_capabilities

from fresnel_runner import internals
from fresnel_runner.channels import forget_channels
from fresnel_runner.debugging.console import LocalConsole
from fresnel_runner.errors import JobError
from fresnel_runner.exceptions.failures import Failures
from fresnel_runner.harness.control import Harness
from fresnel_runner.settings import Settings
from fresnel_runner.workers import key_types
from fresnel_runner.workers.carried import Carrier
from fresnel_runner.workers.launch import start_method
from fresnel_runner.workers.pool import TICKET, shared_pool
from fresnel_runner.workers.process import WorkerProcess
from fresnel_runner.workers.strict import keeps_workers_apart

_LOGGER = logging.getLogger(__name__)
# How long a job's end waits for user code that is in a blocking call in this process.
_INTERRUPT_SECONDS = 2
# These workers send their samples unasked.
_UNSUPPORTED = ("beam:protocol:named_data_streams:v1", "beam:protocol:data_sampling:v1")


class JobWorkers:
    """A worker that is lost, or whose server is, gets a successor in the same place."""

    def __init__(
        self, pipeline: beam_runner_api_pb2.Pipeline, settings: Settings
    ) -> None:
        # A bad value is refused now, and not when the first process is wanted.
        start_method()
        self._settings = settings
        self._failures = Failures()
        self._console = LocalConsole()
        self._lock = threading.Lock()
        self._threads: dict[str, Harness] = {}
        self._processes: dict[str, WorkerProcess] = {}
        self._leaving: list[threading.Event] = []
        """For each replaced worker in this process that still runs: its end."""
        self._closed = False
        self._warned = False
        self._carrier: Carrier | None = None
        """Without one, no worker runs in this process."""
        if not keeps_workers_apart(settings):
            self._carrier = Carrier(
                pipeline, has_processes=settings.workers > 1, is_eager=settings.eager
            )
        if internals.CAN_SHARE_KEYS:
            key_types.name_all()
        self._pool = shared_pool()
        self._ticket = self._pool.admit(self)

    def serve(self, environment: beam_runner_api_pb2.Environment) -> None:
        params = {TICKET: self._ticket, "fresnel_workers": str(self._settings.workers)}
        if self._settings.eager:
            params["fresnel_workers_start"] = "eager"
        environment.urn = common_urns.environments.EXTERNAL.urn
        environment.payload = beam_runner_api_pb2.ExternalPayload(
            endpoint={"url": self._pool.address}, params=params
        ).SerializeToString()
        capabilities = [c for c in python_sdk_capabilities() if c not in _UNSUPPORTED]
        environment.capabilities[:] = capabilities

    def start_worker(self, worker_id: str, address: str) -> str | None:
        self._end_previous(_place(worker_id))
        carrier = self._carrier
        if carrier is None:
            return self._start_apart(worker_id, address)

        def fall_back(cause: str) -> None:
            if not self._warned:
                self._warned = True
                _LOGGER.warning("This job runs in one process only. %s", cause)
            self._start_thread(worker_id, address, carrier)

        if worker_id.endswith("-0") or self._warned:
            self._start_thread(worker_id, address, carrier)
        else:
            self._start_process(worker_id, address, fall_back)
        return None

    def _start_apart(self, worker_id: str, address: str) -> str | None:
        causes: list[str] = []
        if process := self._start_process(worker_id, address, causes.append):
            process.settled.wait()
        if not causes:
            return None
        return f"strict mode runs user code in other processes only. {causes[0]}"

    def _start_process(
        self, worker_id: str, address: str, fall_back: Callable[[str], None]
    ) -> WorkerProcess | None:
        with self._lock:
            if self._closed:
                return None
            self._processes[worker_id] = WorkerProcess(
                worker_id,
                address,
                self._settings,
                self._carrier,
                self._failures,
                self._console,
                fall_back,
            )
            return self._processes[worker_id]

    def _end_previous(self, place: tuple[str, str]) -> None:
        with self._lock:
            threads = [id for id in self._threads if _place(id) == place]
            # These end by themselves, since their control streams have.
            self._leaving += [self._threads.pop(id).finished for id in threads]
            self._leaving = [end for end in self._leaving if not end.is_set()]
            ids = [id for id in self._processes if _place(id) == place]
            processes = [self._processes.pop(id) for id in ids]
        if threads:
            forget_channels()
        for process in processes:
            if death := process.end():
                _LOGGER.warning("%s Another takes its place.", death)

    def _start_thread(self, worker_id: str, address: str, carrier: Carrier) -> None:
        with self._lock:
            if not self._closed:
                harness = Harness(
                    address,
                    worker_id,
                    self._settings,
                    self._console,
                    self._failures.add,
                    carrier.prepare_thread,
                )
                self._threads[worker_id] = harness
                threading.Thread(
                    target=harness.run, name="fresnel-worker", daemon=True
                ).start()

    def stop_worker(self, worker_id: str) -> None:
        if process := self._processes.get(worker_id):
            process.await_teardown()
        if harness := self._threads.get(worker_id):
            harness.finished.wait()

    def note_warning(self, text: str) -> None:
        self._failures.note_warning(text)

    def error_for(self, cause: str, text: str) -> JobError:
        return self._failures.error_for(cause, text)

    def forget_failures(self) -> None:
        self._failures.clear()

    def close(self) -> list[str]:
        with self._lock:
            self._closed = True
            processes = list(self._processes.values())
            ends = [*self._leaving, *(h.finished for h in self._threads.values())]
        self._pool.revoke(self._ticket)
        self._console.close()
        deaths = [process.end() for process in processes]
        for end in ends:
            end.wait(_INTERRUPT_SECONDS)
        if self._carrier:
            self._carrier.close()
        # A result may be kept for long, and must not keep DoFns and caches with it.
        self._threads, self._processes = {}, {}
        return [death for death in deaths if death]


def _place(worker_id: str) -> tuple[str, str]:
    """`JOB-worker-ENVIRONMENT-RANDOM-INDEX` without what differs at each start."""
    environment, _random, index = worker_id.rsplit("-", 2)
    return environment, index
