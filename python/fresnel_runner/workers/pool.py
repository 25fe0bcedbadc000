"""The worker pool service that a runner calls. It listens on loopback only.

Every account on the machine can reach it, so it starts a worker only for a ticket.
"""

import functools
import os
import secrets
from typing import Protocol

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.utils.thread_pool_executor import UnboundedThreadPoolExecutor

TICKET = "fresnel_ticket"
"""The environment's parameter that tells the pool which job a worker is for."""

_OPTIONS = [
    ("grpc.so_reuseport", 0),
    # A runner written in Java pings an idle connection, which gRPC would then drop.
    ("grpc.http2.max_ping_strikes", 0),
]
_CLOSE_SECONDS = 1


class WorkerStarter(Protocol):
    def start_worker(self, worker_id: str, address: str) -> str | None:
        """Returns the cause if it knows that the worker cannot start."""

    def stop_worker(self, worker_id: str) -> None:
        """Returns once that worker has torn down. Ignores another job's worker."""


class Pool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self._jobs: dict[str, WorkerStarter] = {}
        self._server = grpc.server(UnboundedThreadPoolExecutor(), options=_OPTIONS)
        beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(
            self, self._server
        )
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()
        self._owner = os.getpid()

    def admit(self, job: WorkerStarter) -> str:
        """The job's ticket: a secret, since a worker runs whatever it is sent."""
        if os.getpid() != self._owner:
            raise RuntimeError(
                "This process is a fork of one that has run a pipeline, and gRPC does "
                'not survive that. Use the "spawn" start method of multiprocessing.'
            )
        ticket = secrets.token_hex(16)
        self._jobs[ticket] = job
        return ticket

    def revoke(self, ticket: str) -> None:
        self._jobs.pop(ticket, None)

    def close(self) -> None:
        self._jobs.clear()
        self._server.stop(_CLOSE_SECONDS)

    def StartWorker(
        self, request: fn_api.StartWorkerRequest, _context: object
    ) -> fn_api.StartWorkerResponse:
        job = self._jobs.get(request.params.get(TICKET, ""))
        if job is None:
            return fn_api.StartWorkerResponse(error="This pool has no such job.")
        error = job.start_worker(request.worker_id, request.control_endpoint.url)
        return fn_api.StartWorkerResponse(error=error)

    def StopWorker(
        self, request: fn_api.StopWorkerRequest, _context: object
    ) -> fn_api.StopWorkerResponse:
        for job in list(self._jobs.values()):
            job.stop_worker(request.worker_id)
        return fn_api.StopWorkerResponse()


@functools.cache
def shared_pool() -> Pool:
    """The pool of all the jobs that run on this package's workers."""
    return Pool()
