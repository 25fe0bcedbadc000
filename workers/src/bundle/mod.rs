//! Drives one bundle on a worker: sends its input, takes its output, asks how it is getting on,
//! and hands all that it did on as one commit.

mod blame;
mod input;
mod inquiry;
mod output;
mod trace;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fresnel_coordinator::{Assignment, Commit, Ending, Event, Failure, PanicGuard, SplitRequest};
use fresnel_engine::stage::{BundleResult, Outcome, WorkId};
use fresnel_planner::Program;
use fresnel_proto::fn_api::instruction_request::Request;
use fresnel_proto::fn_api::{FinalizeBundleRequest, ProcessBundleResponse};
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::input::Input;
use self::inquiry::Inquiry;
use self::output::Collector;
use self::trace::Trace;
use crate::metrics::{Reading, elements_in};
use crate::worker::{BundleState, BundleStreams, Output, Service, Worker};

pub enum WorkerEvent {
    /// A bundle is still running. These are its metrics so far.
    Progress(WorkId, Vec<Reading>),
    Finished(Commit, Vec<Reading>, Option<Finalizer>),
    /// What the coordinator can take as it is.
    Other(Event),
}

pub type Reporter = Arc<dyn Fn(WorkerEvent) + Send + Sync>;

/// Fails the job through `report`.
pub fn guard(step: Option<&String>, report: Reporter) -> PanicGuard {
    let end = |failure| WorkerEvent::Other(Event::End(Ending::Failed(failure)));
    PanicGuard::new(step, move |failure| report(end(failure)))
}

/// Tells the worker that a bundle's output is committed.
pub struct Finalizer(Arc<Worker>, String);

impl Finalizer {
    pub async fn run(self) -> Result<(), String> {
        let Self(worker, instruction_id) = self;
        let request = Request::FinalizeBundle(FinalizeBundleRequest { instruction_id });
        let result = tokio::select! {
            biased;
            reply = worker.ask(request) => reply.map(drop),
            () = worker.presence.retired() => Err("its worker is gone".to_owned()),
        };
        result.inspect_err(|cause| {
            let fault = || format!("a bundle committed, but its finalization failed: {cause}");
            worker.job.tolerate(&[], fault);
        })
    }
}

/// One bundle on one worker.
pub struct Driver {
    pub assignment: Assignment,
    pub program: Arc<Program>,
    /// When it closes, the bundle is abandoned.
    pub splits: mpsc::UnboundedReceiver<SplitRequest>,
    /// How often to ask how it is getting on.
    pub patience: Duration,
    pub report: Reporter,
}

enum Fault {
    Abandoned,
    /// The runner is done with the worker.
    Retired,
    /// The worker's own account of it.
    Worker(String),
    Engine(fresnel_engine::Error),
}

impl From<fresnel_engine::Error> for Fault {
    fn from(error: fresnel_engine::Error) -> Self {
        Self::Engine(error)
    }
}

/// The bundle counts toward the worker's load as soon as this returns.
pub fn drive(
    mut driver: Driver,
    worker: Arc<Worker>,
    state_epoch: u64,
) -> impl Future<Output = ()> {
    let Assignment { id, stage, .. } = driver.assignment;
    let state = BundleState::new(&mut driver.assignment, driver.program.clone(), state_epoch);
    let (streams, chunks) = BundleStreams::open(worker.clone(), state.clone());
    async move {
        let (job, report) = (&worker.job, driver.report.clone());
        let stage = &job.plan.stages[stage.0];
        let _guard = guard(Some(&stage.name), report.clone());
        let failed = |failure| Event::BundleFailed(id, failure);
        let (program, instruction) = (driver.program.clone(), streams.instruction);
        let event = match run(driver, streams, chunks, &state).await {
            Ok(finished) => return report(finished),
            Err(Fault::Abandoned) => return,
            // Without retries, the worker's launcher fails the job.
            Err(Fault::Retired) => match worker.loss.get() {
                Some(cause) if job.options.retries > 0 => failed(Failure::new(&stage.steps, cause)),
                _ => return,
            },
            Err(Fault::Worker(error)) => {
                let mut failure = blame::failure(&error, stage, &job.plan);
                if let Some(element) = worker.failing_element(&program, instruction).await {
                    failure.cause = format!("{}\nElement: {element}", failure.cause.trim_end());
                }
                failed(failure)
            }
            Err(Fault::Engine(error)) => {
                Event::End(Ending::Failed(Failure::new(&stage.steps, error)))
            }
        };
        // So that the next commit to these shards need not copy their state.
        drop(state.take_lease());
        report(WorkerEvent::Other(event));
    }
}

async fn run(
    mut driver: Driver,
    streams: BundleStreams,
    mut chunks: mpsc::Receiver<Output>,
    state: &BundleState,
) -> Result<WorkerEvent, Fault> {
    let (assignment, program) = (driver.assignment, driver.program);
    let (id, stage, bundle) = (assignment.id, assignment.stage, &assignment.bundle);
    let worker = &streams.worker;
    let connected = worker
        .presence
        .until(|calls| calls.has_begun(Service::Control));
    let mut retired = pin!(worker.presence.retired());
    tokio::select! {
        () = connected => worker.introduce(&program),
        () = &mut retired => return Err(Fault::Retired),
    }
    let trace = Trace {
        streams: &streams,
        stage,
        program: &program,
    };
    trace.input(bundle);
    let started = Instant::now();
    let mut input = Input::new(bundle, &program, &streams);
    let mut reply = pin!(streams.start(input.request(state.cache_tokens())?));
    let mut fed = pin!(input.feed());
    let (report, patience) = (&driver.report, driver.patience);
    let mut inquiry = Inquiry::begin(&assignment, &program, &streams, report, patience);
    let mut collector = Collector::new(trace, assignment.output);
    let (mut is_fed, mut response) = (false, None);

    let response: ProcessBundleResponse = loop {
        // The reply to a split can come after the bundle's own, and says what the bundle did not do.
        // One about progress can have metrics that the bundle's own leaves out.
        if is_fed
            && collector.is_complete()
            && !inquiry.awaits_answer()
            && let Some(response) = response.take()
        {
            break response;
        }
        tokio::select! {
            biased;
            split = driver.splits.recv() => inquiry.obey(split.ok_or(Fault::Abandoned)?),
            result = &mut fed, if !is_fed => is_fed = result.map(|()| true)?,
            () = inquiry.next() => {}
            Some(chunk) = chunks.recv() => {
                collector.take(chunk)?;
                inquiry.note_output(collector.bytes());
            }
            reply = &mut reply, if response.is_none() => {
                inquiry.end();
                response = Some(collector.take_reply(reply.map_err(Fault::Worker)?)?);
            }
            () = &mut retired => return Err(Fault::Retired),
        }
    };

    let elapsed = started.elapsed();
    let readings = worker.readings(
        &program,
        response.monitoring_infos,
        response.monitoring_data,
    );
    let metrics = tokio::select! {
        metrics = readings => inquiry.with_earlier(metrics),
        () = retired => return Err(Fault::Retired),
    };
    worker.collect_samples(&program, &metrics, true).await;
    let (produced, mut residuals) = inquiry.finish(&metrics)?;
    residuals.extend(response.residual_roots.into_iter().map(inquiry::residual));
    let (mut output, result) = collector.finish();
    let finalizer = Finalizer(worker.clone(), streams.instruction.to_string());
    let commit = Commit {
        id,
        outcome: Outcome::Bundle(BundleResult {
            residuals,
            state: state.take_lease(),
            elapsed,
            emitted: elements_in(&metrics),
            ..result
        }),
        elements: output.elements_written(),
        samples: output.take_samples(),
        deliveries: output.finish()?,
        produced,
        needs_finalization: response.requires_finalization,
    };
    let finalizer = response.requires_finalization.then_some(finalizer);
    Ok(WorkerEvent::Finished(commit, metrics, finalizer))
}
