"""`FresnelRunner`: gives a pipeline its workers and submits it."""

import copy

from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    PortableOptions,
)
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.runner import PipelineResult, PipelineRunner
from apache_beam.transforms import environments
from apache_beam.transforms.resources import resource_hints_from_options

from fresnel_runner import internals, near_misses
from fresnel_runner.internals import combiner_packing, construction, timer_callbacks
from fresnel_runner.job_service import JobService, program_name
from fresnel_runner.result import FresnelResult
from fresnel_runner.resuming.run import Run
from fresnel_runner.settings import Settings, whole_number
from fresnel_runner.workers.protocol import Workers

if internals.HAS_OWN_WORKERS:
    from fresnel_runner.workers.job_workers import JobWorkers

# The ways in which a pipeline says "this Python", with no worker named.
_LOCAL_ENVIRONMENTS = {
    common_urns.environments.DEFAULT.urn,
    python_urns.EMBEDDED_PYTHON,
    python_urns.EMBEDDED_PYTHON_LOOPBACK,
}


class FresnelRunner(PipelineRunner):
    """Runs pipelines on a Fresnel server that it starts, or on `--job_endpoint`.

    `workers` overrides `--sdk_worker_parallelism` and `--direct_num_workers`. With 1,
    all user code runs in this process. With 0, or if none of the three is given, a job
    starts in this process and takes on a process for each other core once it is busy.
    """

    def __init__(self, workers: int | None = None) -> None:
        super().__init__()
        construction.speed_up()
        near_misses.quiet_beam_about_our_flags()
        self._workers = None if workers is None else whole_number("workers", workers)
        self._interactive = False

    def is_interactive(self) -> None:
        """Called by `InteractiveRunner` on the runner that it wraps."""
        self._interactive = True

    def default_environment(self, options: PipelineOptions) -> environments.Environment:
        if options.view_as(PortableOptions).environment_type not in (None, "LOOPBACK"):
            return super().default_environment(options)
        # Beam's own default would gather dependencies to stage, with `pip freeze`.
        return environments.PythonLoopbackEnvironment(
            capabilities=environments.python_sdk_capabilities(),
            resource_hints=resource_hints_from_options(options),
        )

    def run_portable_pipeline(
        self, pipeline: beam_runner_api_pb2.Pipeline, options: PipelineOptions
    ) -> FresnelResult | PipelineResult:
        settings = self.read_settings(options)
        if RuntimeValueProvider.runtime_options is None:
            # Until this is set, an option that was left out cannot give its default.
            RuntimeValueProvider.set_runtime_options({})
        if settings.switch("fresnel_remote") is None:
            result = _run_here(pipeline, options, settings)
        else:
            result = _hand_over(pipeline, options, settings)
        if self.waits_for(pipeline):
            result.wait_until_finish()
        return result

    def read_settings(self, options: PipelineOptions) -> Settings:
        return Settings.read(options, self._workers)

    def waits_for(self, pipeline: beam_runner_api_pb2.Pipeline) -> bool:
        """Whether `Pipeline.run()` returns only once this pipeline has ended.

        Interactive Beam reads its results as soon as `run()` returns, and never asks
        for errors.
        """
        return self._interactive


def _run_here(
    pipeline: beam_runner_api_pb2.Pipeline, options: PipelineOptions, settings: Settings
) -> FresnelResult:
    internals.warn_once()
    if not settings.options.get("streaming"):
        pipeline = combiner_packing.pack_combiners(pipeline)
    timer_callbacks.mark(pipeline)
    workers: Workers
    if internals.HAS_OWN_WORKERS:
        workers = JobWorkers(pipeline, settings)
    else:
        from fresnel_runner.workers.stock import StockWorkers

        workers = StockWorkers(options)
    try:
        service = JobService(settings)
        for environment in pipeline.components.environments.values():
            if environment.urn in _LOCAL_ENVIRONMENTS:
                workers.serve(environment)
        run = Run(service, pipeline, settings)
        job_id = run.submit()
    except BaseException:
        workers.close()
        raise
    return FresnelResult(service, job_id, workers, run)


def _hand_over(
    pipeline: beam_runner_api_pb2.Pipeline, options: PipelineOptions, settings: Settings
) -> PipelineResult:
    if not options.view_as(PortableOptions).job_endpoint:
        raise ValueError(
            "fresnel_remote needs --job_endpoint, because only a server's own command "
            "line can name a remote. Start `fresnel --remote NAME=HOST:PORT`, and pass "
            "--job_endpoint=localhost:8073."
        )
    # That module loads all of Beam's in-process runner, which most jobs never need.
    from fresnel_runner.remote import RemoteRunner

    for environment in pipeline.components.environments.values():
        if environment.urn in _LOCAL_ENVIRONMENTS:
            environment.urn = python_urns.EMBEDDED_PYTHON_LOOPBACK
    options = copy.deepcopy(options)
    naming = options.view_as(GoogleCloudOptions)
    naming.job_name = naming.job_name or program_name()
    return RemoteRunner(settings).run_portable_pipeline(pipeline, options)
