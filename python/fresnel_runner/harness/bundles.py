"""Answers the runner's instructions with the SDK's bundle processors."""

import contextlib
from collections.abc import Callable
from typing import Any

from apache_beam.portability.api import beam_fn_api_pb2 as fn_api

from fresnel_runner.debugging.stops import Stops
from fresnel_runner.exceptions.failures import Failure
from fresnel_runner.harness import failure
from fresnel_runner.internals import worker

_IN_DEBUGGER = "fresnel:metric:in_debugger:v1"

OnFailure = Callable[[Failure], None]
"""Takes a failure before the server has its report."""


class Bundles(worker.SdkWorker):
    def __init__(
        self,
        processors: Any,
        profiler: Any,
        stops: Stops,
        on_failure: OnFailure,
        short_ids: bool,
    ) -> None:
        super().__init__(processors, profiler)
        self._stops = stops
        self._on_failure = on_failure
        self._short_ids = short_ids

    def answer(self, request: fn_api.InstructionRequest) -> fn_api.InstructionResponse:
        """Never raises: a failure is the response's `error`."""
        failure.begin_instruction()
        with worker.instruction_id(request.instruction_id):
            try:
                return self.do_instruction(request)
            except BaseException as error:
                failed = failure.describe(error)
                # The report must reach the server even if the exception is lost.
                with contextlib.suppress(Exception):
                    self._on_failure(failed)
                return fn_api.InstructionResponse(
                    instruction_id=request.instruction_id, error=failed.report
                )

    def process_bundle(
        self, request: fn_api.ProcessBundleRequest, instruction_id: str
    ) -> fn_api.InstructionResponse:
        """Works out the short form of metrics only on demand; the SDK always does."""
        processors = self.bundle_processor_cache
        try:
            descriptor_id = request.process_bundle_descriptor_id
            processor = processors.get(instruction_id, descriptor_id)
            state = processor.state_handler
            with (
                state.process_instruction_id(instruction_id, request.cache_tokens),
                self.maybe_profile(instruction_id),
            ):
                residuals, needs_finalizing = processor.process_bundle(instruction_id)
            response = fn_api.ProcessBundleResponse(
                residual_roots=residuals,
                monitoring_infos=processor.monitoring_infos(),
                requires_finalization=needs_finalizing,
            )
            if self._short_ids:
                for info in response.monitoring_infos:
                    short_id = worker.SHORT_ID_CACHE.get_short_id(info)
                    response.monitoring_data[short_id] = info.payload
        except BaseException as error:
            # Before the teardown, which may close what the user wants to look at.
            if not failure.is_ending(original := failure.original_of(error)):
                with contextlib.suppress(Exception):
                    self._stops.at_failure(original)
            self._discard(instruction_id, error)
            raise
        if not needs_finalizing:
            processors.release(instruction_id)
        return fn_api.InstructionResponse(
            instruction_id=instruction_id, process_bundle=response
        )

    def process_bundle_progress(
        self, request: fn_api.ProcessBundleProgressRequest, instruction_id: str
    ) -> fn_api.InstructionResponse:
        """The server keeps a figure that is left out, so this one is always there."""
        response = super().process_bundle_progress(request, instruction_id)
        progress = response.process_bundle_progress
        if progress.monitoring_infos:
            payload = bytes([self._stops.has_stopped_thread])
            info = progress.monitoring_infos.add(urn=_IN_DEBUGGER, payload=payload)
            progress.monitoring_data[worker.SHORT_ID_CACHE.get_short_id(info)] = payload
        return response

    def _discard(self, instruction_id: str, error: BaseException) -> None:
        try:
            self.bundle_processor_cache.discard(instruction_id, error)
        except Exception:
            # A teardown that fails in turn must not hide the cause.
            self.bundle_processor_cache.data_channel_factory.cleanup(instruction_id)
