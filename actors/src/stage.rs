//! The actor around one stage's state machine. It speaks only when spoken to: each [`Turn`] gets
//! exactly one [`Report`], which is how the ElementManager knows that a job is quiet.

use std::sync::Arc;

use actix::prelude::*;
use fresnel_engine::Result;
use fresnel_engine::batch::Batch;
use fresnel_engine::sample::Sampler;
use fresnel_engine::snapshot::Snapshot;
use fresnel_engine::stage::{self as engine, Outcome, Port, Signal, Split};
use fresnel_engine::stage::{Inventory, StageId, Status, Work, WorkId};
use fresnel_engine::time::{EventTime, Now};
use tokio::sync::oneshot;

use crate::job::JobContext;
use crate::manager::{Commit, ElementManager, Lifeline, Report, Started};
use crate::observation::Inspection;

pub(crate) enum Input {
    Batches(Port, Vec<Batch>),
    Watermark(Port, EventTime),
    Outcome(WorkId, Outcome),
    Split(WorkId, Split),
    /// With whether it failed, and was not just thrown away.
    Abort(WorkId, bool),
    Signal(Signal),
}

#[derive(Message)]
#[rtype("()")]
pub(crate) struct Turn {
    pub inputs: Vec<Input>,
    pub now: Now,
    /// Leave to start one piece of work, under this id.
    pub grant: Option<WorkId>,
}

/// Is no turn, and changes nothing.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Inspect(pub oneshot::Sender<Inspection>);

/// Is no turn. The snapshot has all the turns that were sent before it.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct Save(pub oneshot::Sender<Result<Snapshot>>);

pub(crate) struct Stage {
    id: StageId,
    job: Arc<JobContext>,
    machine: Box<dyn engine::Stage>,
    sampler: Arc<Sampler>,
    /// Kept until the next turn.
    inventory: Option<Inventory>,
    lifeline: Lifeline,
}

impl Stage {
    pub fn start_for(
        id: StageId,
        job: &Arc<JobContext>,
        machine: Box<dyn engine::Stage>,
        manager: Addr<ElementManager>,
    ) -> Addr<Self> {
        let planned = &job.plan.stages[id.0];
        let stage = Self {
            id,
            job: job.clone(),
            machine,
            sampler: Arc::default(),
            inventory: None,
            lifeline: Lifeline {
                manager,
                step: Some(planned.name.clone()),
            },
        };
        Self::start_in_arbiter(job.runtime.arbiter(), |_| stage)
    }

    fn sample(&mut self, turn: &Turn) {
        let format = &self.job.plan.stages[self.id.0].spec.format;
        for input in &turn.inputs {
            if let Input::Batches(Port::Main, batches) = input
                && self.sampler.is_due(turn.now.wall)
            {
                Arc::make_mut(&mut self.sampler).look(batches, format, turn.now.wall);
            }
        }
    }

    fn take_turn(
        &mut self,
        Turn { inputs, now, grant }: Turn,
    ) -> Result<(Status, Option<Started>)> {
        let machine = &mut self.machine;
        for input in inputs {
            match input {
                Input::Batches(port, batches) => machine.handle_batches(port, batches, now)?,
                Input::Watermark(port, time) => machine.handle_watermark(port, time, now)?,
                Input::Outcome(id, outcome) => machine.handle_outcome(id, outcome, now)?,
                Input::Split(id, split) => machine.handle_split(id, split, now)?,
                Input::Abort(id, has_failed) => machine.handle_abort(id, has_failed)?,
                Input::Signal(signal) => machine.handle_signal(signal),
            }
        }
        let status = machine.poll_status(now)?;
        let Some(id) = grant.filter(|_| status.ready) else {
            return Ok((status, None));
        };
        let started = match machine.poll_work(id, now)? {
            Some(Work::Task(task)) if task.is_small() => Some(Started::Done(Commit::of_task(
                id, task, self.id, &self.job,
            )?)),
            work => work.map(Started::Work),
        };
        Ok((self.machine.poll_status(now)?, started))
    }
}

impl Actor for Stage {
    type Context = Context<Self>;
}

impl Handler<Turn> for Stage {
    type Result = ();

    fn handle(&mut self, turn: Turn, _: &mut Context<Self>) {
        if self.job.runtime.settings.is_observed {
            self.sample(&turn);
        }
        self.inventory = None;
        let report = Report {
            stage: self.id,
            grant: turn.grant,
            result: self.take_turn(turn),
        };
        self.lifeline.manager.do_send(report);
    }
}

impl Handler<Save> for Stage {
    type Result = ();

    fn handle(&mut self, Save(reply): Save, _: &mut Context<Self>) {
        reply.send(self.machine.save()).ok();
    }
}

impl Handler<Inspect> for Stage {
    type Result = ();

    fn handle(&mut self, Inspect(reply): Inspect, _: &mut Context<Self>) {
        let inventory = self
            .inventory
            .get_or_insert_with(|| self.machine.inventory());
        let inspection = Inspection {
            inventory: inventory.clone(),
            sampler: self.sampler.clone(),
        };
        reply.send(inspection).ok();
    }
}
