"""The SDK's bundle processors, made to end promptly and to name a failure's element.

They also follow a side input that changes, and decode paged groups in our own way.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_runner_api_pb2

from fresnel_runner import internals
from fresnel_runner.harness import data, experiments, group_coder
from fresnel_runner.harness.stage_sampler import StageSampler
from fresnel_runner.internals import worker
from fresnel_runner.reporting.clock import clock
from fresnel_runner.reporting.reporter import Reporter
from fresnel_runner.reporting.snapshot import Frame
from fresnel_runner.settings import Settings

if internals.CAN_COMPILE:
    from fresnel_runner.compiler.stage import CompiledStage

# A bundle cannot end until its sampler next wakes. The SDK's 200 ms would add 100 ms to
# every long stage; at this rate the sampler takes well under 1% of a core.
_SAMPLING_MILLIS = 4
# A few times what it takes to make a processor, and to run a small bundle on it.
_SPARE_WAIT_SECONDS = 0.01


class Processor(worker.BundleProcessor):
    """Runs a stage on the SDK's own operations."""

    def __init__(self, settings: Settings, reporter: Reporter, *args: Any) -> None:
        self._settings, self._reporter = settings, reporter
        super().__init__(*args)
        self.uncounted_seconds = 0.0
        self.sdk_state: Callable[[], Any] = functools.partial(
            worker.StateSampler.current_state, self.state_sampler
        )
        self.ops = self._operations
        for transform_id, operation in reversed(self.ops.items()):
            names = settings.experiments
            if self.has_changing_side_input(transform_id):
                names.append(worker.REFRESH_SIDE_INPUTS)
            with experiments.in_this_thread(names):
                operation.setup(self.data_sampler)
            # The SDK gives a stage's input no data sampler, which its first step needs.
            if isinstance(operation, worker.DataInputOperation):
                sampler = self.data_sampler.sampler_for_output(transform_id, 0)
                operation.receivers[0].output_sampler = sampler
                operation.receivers[0].element_sampler = sampler.element_sampler

    def process_bundle(self, instruction_id: str) -> Any:
        self.data_sampler.renew()
        with clock.sampling(self):
            return super().process_bundle(instruction_id)

    def tick(self, frame: Frame, sdk_state: Any, seconds: float) -> None:
        if transform := worker.transform_of(sdk_state):
            self._reporter.add_time(transform, frame, seconds)

    def refresh(self) -> None:
        self.data_sampler.renew()
        self._reporter.flush()

    def create_execution_tree(self, descriptor: fn_api.ProcessBundleDescriptor) -> Any:
        """Keeps the operations from the SDK, which would set them all up alike."""
        with experiments.in_this_thread(self._settings.experiments):
            self._operations = self._make_operations(descriptor)
        return {}

    def _make_operations(self, descriptor: fn_api.ProcessBundleDescriptor) -> Any:
        self.state_sampler = worker.StateSampler(
            descriptor.id, self.counter_factory, _SAMPLING_MILLIS
        )
        return super().create_execution_tree(descriptor)

    def has_changing_side_input(self, transform_id: str) -> bool:
        """The server lets no step read a bounded side input before it is complete."""
        descriptor = self.process_bundle_descriptor
        transform = descriptor.transforms[transform_id]
        is_flatten = transform.spec.urn == common_urns.primitives.FLATTEN.urn
        if is_flatten or len(transform.inputs) < 2:
            return False
        payload = beam_runner_api_pb2.ParDoPayload.FromString(transform.spec.payload)
        sides = (
            descriptor.pcollections[transform.inputs[t]] for t in payload.side_inputs
        )
        bounded = beam_runner_api_pb2.IsBounded.BOUNDED
        return any(side.is_bounded != bounded for side in sides)


class CompilingProcessor(Processor):
    def _make_operations(self, descriptor: fn_api.ProcessBundleDescriptor) -> Any:
        refreshes_all = worker.REFRESH_SIDE_INPUTS in self._settings.experiments
        self._stage = CompiledStage(
            self,
            lambda id: refreshes_all or self.has_changing_side_input(id),
            None if self._settings.flush_millis else data.CHUNK_BYTES,
        )
        return self._stage.operations

    def tick(self, frame: Frame, sdk_state: Any, seconds: float) -> None:
        super().tick(frame, self.state_sampler.tick(frame, sdk_state, seconds), seconds)

    def refresh(self) -> None:
        super().refresh()
        self._stage.sample_elements()

    def monitoring_infos(self) -> list[Any]:
        return self._stage.monitoring_infos()

    def reset(self) -> None:
        self._stage.reset()
        super().reset()


class Processors(worker.BundleProcessorCache):
    def __init__(self, settings: Settings, reporter: Reporter, *args: Any) -> None:
        super().__init__(*args)
        self._settings, self._reporter = settings, reporter
        self._strict = settings.switch("fresnel_strict") is not None
        is_off = self._strict or settings.switch("fresnel_no_compiling") is not None
        compiles = internals.CAN_COMPILE and not is_off
        self._kind = CompilingProcessor if compiles else Processor
        # An interruption can leave a `Condition` locked, so `with` takes its lock.
        self._spares_lock = threading.RLock()
        self._released = threading.Condition(self._spares_lock)
        self._begun: set[str] = set()
        """The descriptors that a bundle has asked for."""

    def release(self, instruction_id: str) -> None:
        super().release(instruction_id)
        with self._spares_lock:
            self._released.notify_all()

    def get(self, instruction_id: str, bundle_descriptor_id: str) -> Any:
        """Waits a moment for another bundle's processor, before it makes new DoFns."""
        processor = None
        with self._spares_lock, contextlib.suppress(IndexError):
            spares = self.cached_bundle_processors[bundle_descriptor_id]
            if bundle_descriptor_id in self._begun:
                self._released.wait_for(lambda: spares, _SPARE_WAIT_SECONDS)
            self._begun.add(bundle_descriptor_id)
            processor = spares.pop()
        if processor is None:
            processor = self._create(bundle_descriptor_id)
        self.active_bundle_processors[instruction_id] = bundle_descriptor_id, processor
        return processor

    def _create(self, descriptor_id: str) -> Processor:
        # Reading a proto's map can change it, so threads must not share one.
        descriptor = fn_api.ProcessBundleDescriptor()
        descriptor.CopyFrom(self.fns[descriptor_id])
        group_coder.substitute(descriptor, self._strict)
        address = descriptor.state_api_service_descriptor
        return self._kind(
            self._settings,
            self._reporter,
            self.runner_capabilities,
            descriptor,
            self.state_handler_factory.create_state_handler(address),
            self.data_channel_factory,
            StageSampler(descriptor, self._reporter),
        )
