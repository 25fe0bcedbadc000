//! Drives one bundle on a worker: sends its input, takes its output, asks how it is getting on,
//! and hands all that it did to the ElementManager as one commit.

mod blame;
mod input;
mod inquiry;
mod output;
mod state;
mod trace;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use fresnel_engine::output::OutputWriter;
use fresnel_engine::stage::{Bundle, BundleResult, Outcome, StageId, WorkId};
use fresnel_planner::Program;
use fresnel_proto::fn_api::instruction_request::Request;
use fresnel_proto::fn_api::{FinalizeBundleRequest, ProcessBundleResponse};
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::input::Input;
use self::inquiry::Inquiry;
use self::output::Collector;
pub use self::state::BundleState;
use self::trace::Trace;
use crate::environment::{self, Environment};
use crate::failure::Failure;
use crate::job::Ending;
use crate::manager::{Commit, ElementManager, End, Failed, Lifeline};
use crate::worker::{Line, Output, Service, Worker};

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Assignment {
    pub id: WorkId,
    pub stage: StageId,
    pub bundle: Bundle,
    pub program: Arc<Program>,
    pub output: OutputWriter,
    pub orders: Orders,
    /// Of its stage so far. Each may have left writes in a worker's cache.
    pub aborts: u64,
}

/// What the ElementManager wants of a running bundle.
pub(crate) struct Orders {
    /// When it closes, the bundle is abandoned.
    pub receiver: mpsc::UnboundedReceiver<Order>,
    /// Present if the bundle may never end by itself: when to end it though it has emitted nothing.
    pub checkpoint_if_idle: Option<Duration>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Order {
    /// Give back half of what is left, if that can be done now.
    Share,
    /// Give back all that is left, as soon as that can be done.
    Checkpoint,
}

/// What a bundle had to show when the runner ended it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Yield {
    /// Also for a bundle that ended by itself.
    Output,
    /// Its restriction or its watermark had moved.
    Movement,
    Nothing,
}

/// Tells the worker that a bundle's output is committed.
pub(crate) struct Finalizer(Arc<Worker>, String);

impl Finalizer {
    pub async fn run(self) -> Result<(), String> {
        let Self(worker, instruction_id) = self;
        let request = Request::FinalizeBundle(FinalizeBundleRequest { instruction_id });
        tokio::select! {
            biased;
            reply = worker.ask(request) => reply.map(drop),
            () = worker.presence.retired() => Err("its worker is gone".to_owned()),
        }
    }
}

/// Those that a bundle reports to.
pub(crate) struct Supervisors {
    pub manager: Addr<ElementManager>,
    pub environment: Addr<Environment>,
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
pub(crate) fn drive(
    mut assignment: Assignment,
    worker: Arc<Worker>,
    state_epoch: u64,
    supervisors: Supervisors,
) -> impl Future<Output = ()> {
    let (job, id, stage) = (worker.job.clone(), assignment.id, assignment.stage);
    let state = BundleState::new(&mut assignment, state_epoch);
    let (line, chunks) = Line::open(worker.clone(), state.clone());
    async move {
        let stage = &job.plan.stages[stage.0];
        let lifeline = Lifeline {
            manager: supervisors.manager.clone(),
            step: Some(stage.name.clone()),
        };
        let failure = match run(assignment, line, chunks, &state, &supervisors).await {
            Ok(commit) => return lifeline.manager.do_send(commit),
            Err(Fault::Abandoned) => return,
            // Without retries, the worker's launcher fails the job.
            Err(Fault::Retired) => match worker.loss.get() {
                Some(cause) if job.options.retries > 0 => Failure::new(&stage.steps, cause),
                _ => return,
            },
            Err(Fault::Worker(error)) => blame::failure(&error, stage, &job.plan),
            Err(Fault::Engine(error)) => {
                let failure = Failure::new(&stage.steps, error);
                return lifeline.manager.do_send(End(Ending::Failed(failure)));
            }
        };
        // So that the next commit to these shards need not copy their state.
        drop(state.take_lease());
        lifeline.manager.do_send(Failed(id, failure));
    }
}

async fn run(
    assignment: Assignment,
    line: Line,
    mut chunks: mpsc::Receiver<Output>,
    state: &BundleState,
    supervisors: &Supervisors,
) -> Result<Commit, Fault> {
    let Assignment {
        id,
        stage,
        bundle,
        program,
        mut orders,
        ..
    } = assignment;
    let worker = &line.worker;
    let connected = worker
        .presence
        .until(|calls| calls.has_begun(Service::Control));
    let mut retired = pin!(worker.presence.retired());
    tokio::select! {
        () = connected => worker.introduce(&program),
        () = &mut retired => return Err(Fault::Retired),
    }
    let trace = Trace {
        line: &line,
        stage,
        program: &program,
    };
    trace.input(&bundle);
    let started = Instant::now();
    let mut input = Input::new(&bundle, &program, &line);
    let mut reply = pin!(line.start(input.request(state.cache_tokens())?));
    let mut fed = pin!(input.feed());
    let mut collector = Collector::new(trace, assignment.output);
    let patience = environment::pace(&worker.job, worker.environment_id).patience_millis;
    let patience = Duration::from_millis(patience as u64);
    let mut inquiry = Inquiry::new(id, &bundle, &program, &line, supervisors, patience);
    inquiry.begin(orders.checkpoint_if_idle);
    let (mut is_fed, mut response) = (false, None);

    let response: ProcessBundleResponse = loop {
        // The reply to a split can come after the bundle's own, and says what the bundle did not do.
        if is_fed
            && collector.is_complete()
            && !inquiry.is_splitting()
            && let Some(response) = response.take()
        {
            break response;
        }
        tokio::select! {
            biased;
            order = orders.receiver.recv() => inquiry.obey(order.ok_or(Fault::Abandoned)?),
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
        metrics = readings => metrics,
        () = retired => return Err(Fault::Retired),
    };
    let (gain, mut residuals) = inquiry.finish(&metrics)?;
    residuals.extend(response.residual_roots.into_iter().map(inquiry::residual));
    let (output, result) = collector.finish();
    let finalizer = Finalizer(worker.clone(), line.instruction.to_string());
    Ok(Commit {
        id,
        outcome: Outcome::Bundle(BundleResult {
            residuals,
            state: state.take_lease(),
            elapsed,
            ..result
        }),
        elements: output.elements_written(),
        deliveries: output.finish()?,
        metrics,
        finalizer: response.requires_finalization.then_some(finalizer),
        gain,
    })
}
