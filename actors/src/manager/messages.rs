//! What the ElementManager is told.

use actix::prelude::*;
use fresnel_engine::Result;
use fresnel_engine::output::Delivery;
use fresnel_engine::stage::{Outcome, Split, StageId, Status, Task, Work, WorkId};
use fresnel_planner::EnvironmentId;

use super::ElementManager;
use crate::bundle::{Finalizer, Yield};
use crate::failure::Failure;
use crate::job::{Ending, JobContext};
use crate::metrics::Reading;

/// A stage's answer to a turn.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Report {
    pub stage: StageId,
    /// The turn's grant, used or not.
    pub grant: Option<WorkId>,
    pub result: Result<(Status, Option<Started>)>,
}

pub(crate) enum Started {
    Work(Work),
    /// A small task, which the stage ran itself.
    Done(Commit),
}

impl Started {
    /// How many it was given, where that is known.
    pub fn elements(&self) -> usize {
        match self {
            Self::Work(Work::Bundle(bundle)) => bundle.count,
            _ => 0,
        }
    }
}

/// All that a piece of work did. It takes effect whole, when the ElementManager handles it.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Commit {
    pub id: WorkId,
    pub outcome: Outcome,
    pub deliveries: Vec<Delivery>,
    /// How many it emitted.
    pub elements: usize,
    pub metrics: Vec<Reading>,
    pub finalizer: Option<Finalizer>,
    pub gain: Yield,
}

impl Commit {
    /// Runs the task, on this thread.
    pub fn of_task(
        id: WorkId,
        mut task: Box<dyn Task>,
        stage: StageId,
        job: &JobContext,
    ) -> Result<Self> {
        let mut output = job.output_of(stage);
        task.run(&mut output)?;
        let step = &job.plan.stages[stage.0].name;
        let reading =
            |(namespace, name, figure)| Reading::of_runner([step, namespace, name], figure);
        let metrics = task.figures().into_iter().map(reading).collect();
        Ok(Self {
            id,
            outcome: Outcome::Task(task),
            elements: output.elements_written(),
            deliveries: output.finish()?,
            metrics,
            finalizer: None,
            gain: Yield::Output,
        })
    }
}

/// A bundle will never commit.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Failed(pub WorkId, pub Failure);

/// A bundle is still running. These are its metrics so far.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Progress {
    pub id: WorkId,
    pub metrics: Vec<Reading>,
    /// Absent if one worker uses every core.
    pub has_idle_worker: Option<bool>,
}

/// A running bundle has given part of its input back.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Returned(pub WorkId, pub Split);

/// A worker died, or never started.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct WorkerLost(pub EnvironmentId, pub String);

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Drain;

/// Only the first ending counts.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct End(pub Ending);

/// Fails the job if a panic drops it. actix and tokio end the actor or task, and tell no one.
pub(crate) struct Lifeline {
    pub manager: Addr<ElementManager>,
    pub step: Option<String>,
}

impl Lifeline {
    pub fn fail(&self, cause: impl std::fmt::Display) {
        let failure = Failure::new(self.step.as_slice(), cause);
        self.manager.do_send(End(Ending::Failed(failure)));
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail(super::PANICKED);
        }
    }
}
