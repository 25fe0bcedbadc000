"""The SDK's bundle processors, made to end promptly and to name a failure's element.

They also follow a side input that changes, and decode paged groups in our own way.
"""

import contextlib
from typing import Any

from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.worker import (
    bundle_processor,
    operations,
    sdk_worker,
    statesampler,
)

from fresnel_runner.harness import experiments, group_coder
from fresnel_runner.settings import Settings

# A bundle cannot end until its sampler next wakes. The SDK's 200 ms would add 100 ms to
# every long stage; at this rate the sampler takes well under 1% of a core.
_SAMPLING_MILLIS = 4
# Unless a DoFn is set up under this experiment, the SDK gives it the first value of a
# side input in the global window for ever. With it, each element costs a lookup.
_REFRESH = "disable_global_windowed_args_caching"


class Processor(bundle_processor.BundleProcessor):
    def __init__(self, job_experiments: list[str], *args: Any) -> None:
        self._experiments = job_experiments
        super().__init__(*args)
        self.ops = self._operations
        for transform_id, operation in reversed(self.ops.items()):
            refresh = [_REFRESH] if self._has_changing_side_input(transform_id) else []
            with experiments.in_this_thread([*job_experiments, *refresh]):
                operation.setup(self.data_sampler)
            # The SDK gives a stage's input no data sampler, which its first step needs.
            if isinstance(operation, bundle_processor.DataInputOperation):
                operation.receivers[0].output_sampler = self.data_sampler

    def create_execution_tree(self, descriptor: fn_api.ProcessBundleDescriptor) -> Any:
        """Keeps the operations from the SDK, which would set them all up alike."""
        self.state_sampler = statesampler.StateSampler(
            descriptor.id, self.counter_factory, _SAMPLING_MILLIS
        )
        with experiments.in_this_thread(self._experiments):
            self._operations = super().create_execution_tree(descriptor)
        return {}

    def _has_changing_side_input(self, transform_id: str) -> bool:
        """The server lets no step read a bounded side input before it is complete."""
        descriptor = self.process_bundle_descriptor
        transform = descriptor.transforms[transform_id]
        is_par_do = isinstance(self.ops[transform_id], operations.DoOperation)
        if not is_par_do or len(transform.inputs) < 2:
            return False
        payload = beam_runner_api_pb2.ParDoPayload.FromString(transform.spec.payload)
        sides = (
            descriptor.pcollections[transform.inputs[t]] for t in payload.side_inputs
        )
        bounded = beam_runner_api_pb2.IsBounded.BOUNDED
        return any(side.is_bounded != bounded for side in sides)


class Processors(sdk_worker.BundleProcessorCache):
    def __init__(self, settings: Settings, *args: Any) -> None:
        super().__init__(*args)
        self._experiments = settings.experiments
        self._strict = settings.switch("fresnel_strict") is not None

    def get(self, instruction_id: str, bundle_descriptor_id: str) -> Any:
        processor = None
        with contextlib.suppress(IndexError):
            processor = self.cached_bundle_processors[bundle_descriptor_id].pop()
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
        return Processor(
            self._experiments,
            self.runner_capabilities,
            descriptor,
            self.state_handler_factory.create_state_handler(address),
            self.data_channel_factory,
            self.data_sampler,
        )
