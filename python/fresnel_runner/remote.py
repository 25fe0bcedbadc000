"""Submits a job that Fresnel hands on to another runner, with Beam's own workers.

This package's workers rely on what only Fresnel offers, so they cannot serve that job.
"""

from collections.abc import Callable
from typing import Any

import grpc
from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions
from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability import portable_runner
from apache_beam.runners.runner import PipelineResult
from apache_beam.runners.worker import sdk_worker_main, worker_pool_main

from fresnel_runner.errors import ServerError
from fresnel_runner.job_service import JobService
from fresnel_runner.settings import Settings
from fresnel_runner.workers.pool import TICKET, Pool


class RemoteRunner(portable_runner.PortableRunner):
    """For one job."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._service = JobService(settings)
        self._workers: BeamWorkers | None = None

    def run_portable_pipeline(
        self, pipeline: beam_runner_api_pb2.Pipeline, options: PipelineOptions
    ) -> PipelineResult:
        try:
            with self._service.explained():
                return super().run_portable_pipeline(pipeline, options)
        except BaseException:
            if self._workers is not None:
                self._workers.close()
            raise

    def start_and_replace_loopback_environments(
        self, pipeline: beam_runner_api_pb2.Pipeline, options: PipelineOptions
    ) -> list[Callable[[], None]]:
        """Beam's own pool listens on every interface, and serves whoever calls."""
        for environment in pipeline.components.environments.values():
            if environment.urn == python_urns.EMBEDDED_PYTHON_LOOPBACK:
                self._workers = self._workers or BeamWorkers(options)
                self._workers.serve(environment)
        return [self._workers.close] if self._workers else []

    def create_job_service(self, options: PipelineOptions) -> Any:
        try:
            handle = super().create_job_service(options)
        except grpc.FutureTimeoutError:
            raise ServerError(
                f"The Fresnel server at {self._service.endpoint} does not answer."
            ) from None
        self._service.refuse_near_misses()
        return handle

    def create_job_service_handle(
        self, job_service: Any, options: PipelineOptions
    ) -> portable_runner.JobServiceHandle:
        # Fresnel does not declare the other runner's options, so Beam would drop them.
        return portable_runner.JobServiceHandle(
            job_service, options, retain_unknown_options=True
        )


class BeamWorkers:
    """One job's, behind a pool of their own: other runners reuse their workers' ids."""

    def __init__(self, options: PipelineOptions) -> None:
        debug = options.view_as(DebugOptions)
        flush = sdk_worker_main._get_data_buffer_time_limit_ms(debug.experiments or [])
        self._beams = worker_pool_main.BeamFnExternalWorkerPoolServicer(
            use_process=debug.lookup_experiment("use_loopback_process_worker", False),
            state_cache_size=sdk_worker_main._get_state_cache_size_bytes(options),
            data_buffer_time_limit_ms=flush,
        )
        self._started: set[str] = set()
        self._pool = Pool()
        self._ticket = self._pool.admit(self)

    def serve(self, environment: beam_runner_api_pb2.Environment) -> None:
        environment.urn = common_urns.environments.EXTERNAL.urn
        environment.payload = beam_runner_api_pb2.ExternalPayload(
            endpoint={"url": self._pool.address}, params={TICKET: self._ticket}
        ).SerializeToString()

    def start_worker(self, worker_id: str, address: str) -> None:
        self._started.add(worker_id)
        request = fn_api.StartWorkerRequest(
            worker_id=worker_id, control_endpoint={"url": address}
        )
        if error := self._beams.StartWorker(request, None).error:
            raise RuntimeError(error)

    def stop_worker(self, worker_id: str) -> None:
        """Does nothing, since that call has no ticket and ids are easy to guess.

        A worker ends when the runner closes its control stream, or else with the job.
        """

    def close(self) -> None:
        self._pool.close()
        while self._started:
            request = fn_api.StopWorkerRequest(worker_id=self._started.pop())
            self._beams.StopWorker(request, None)
