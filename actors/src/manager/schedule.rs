//! Decides which stages get a turn and a grant, and when the job is quiet, done or stuck.
//! It is synchronous, and is handed the time.

use std::collections::HashMap;
use std::sync::Arc;

use fresnel_engine::output::Delivery;
use fresnel_engine::stage::{Kind, Outcome, Signal, StageId, Status, WorkId};
use fresnel_engine::time::{EventTime, ProcessingTime};
use fresnel_planner::Plan;

use super::clock::Clock;
use super::holds;
use super::ledger::Ledger;
use super::slots::{Pause, Room, Slots};
use crate::failure::Failure;
use crate::job::JobContext;
use crate::options::Key;
use crate::stage::{Input, Turn};
use fresnel_storage::Position;

/// A stage starts nothing while a consumer has this much that it could be working on, for each
/// core up to a few. It is a full bundle, so the consumer never runs dry.
const BACKLOG_BYTES_PER_CORE: usize = 8 << 20;

pub enum Verdict {
    Continue {
        wake_at: Option<ProcessingTime>,
    },
    /// Nothing else will happen until a checkpoint has been taken.
    AwaitsCheckpoint,
    Done,
    Stuck(Failure),
}

/// What the ElementManager has in hand beside the stages.
#[derive(Debug, Clone, Copy)]
pub struct Errands {
    pub pause: Pause,
    /// A request to a worker or to the disk is out, which keeps the job from being quiet.
    pub is_asking: bool,
    pub wants_checkpoint: bool,
}

pub struct Schedule {
    plan: Arc<Plan>,
    ledger: Ledger,
    backlog_bytes: usize,
    slots: Slots,
    clock: Clock,
    wanting_checkpoint: usize,
    running: HashMap<WorkId, StageId>,
    next_work: WorkId,
}

impl Schedule {
    pub fn new(job: &JobContext, from: Option<Position>, wall: ProcessingTime) -> Self {
        let script = job.plan.clock_script.as_deref();
        let mut clock = Clock::new(wall, script, !job.options.has(Key::NoRealClock));
        if let Some(from) = from {
            let processing = ProcessingTime(from.processing_millis);
            clock.resume(processing, from.steps_left as usize, from.commit);
        }
        let ledger = Ledger::new(&job.plan);
        Self {
            plan: job.plan.clone(),
            ledger,
            backlog_bytes: BACKLOG_BYTES_PER_CORE * job.runtime.cores.clamp(2, 4),
            slots: Slots::new(job),
            clock,
            wanting_checkpoint: 0,
            running: HashMap::new(),
            next_work: WorkId(0),
        }
    }

    pub fn position(&self) -> Position {
        Position {
            commit: self.clock.now().commits,
            processing_millis: self.clock.now().processing.0,
            steps_left: self.clock.steps_left() as u64,
            is_draining: false,
        }
    }

    pub fn is_still(&self, pause: Pause) -> bool {
        self.slots.is_still(pause)
    }

    pub fn status(&self, stage: StageId) -> &Status {
        self.ledger.status(stage)
    }

    pub fn stage_running(&self, work: WorkId) -> Option<StageId> {
        self.running.get(&work).copied()
    }

    /// All work with a lower id has been granted.
    pub fn next_work(&self) -> WorkId {
        self.next_work
    }

    /// The room for more bundles of a stage that has nothing else to start.
    pub fn room(&self, stage: StageId, has_idle_worker: Option<bool>) -> Room {
        match self.status(stage).runnable_bytes {
            0 if !self.is_held_back(stage) => self.slots.room(stage, has_idle_worker),
            _ => Room::None,
        }
    }

    pub fn is_held_back(&self, stage: StageId) -> bool {
        self.status(stage).output_watermark < EventTime::MAX
            && is_held_back(&self.ledger, stage, self.backlog_bytes)
    }

    pub fn waits_for(&self, stage: StageId) -> Option<StageId> {
        holds::waits_for(&self.ledger, stage)
    }

    pub fn send(&mut self, stage: StageId, input: Input) {
        self.ledger.send(stage, input);
    }

    pub fn report(&mut self, stage: StageId, status: Status, grant: Option<WorkId>, used: bool) {
        self.clock.update(stage, self.ledger.status(stage), &status);
        self.wanting_checkpoint += usize::from(status.wants_checkpoint);
        self.wanting_checkpoint -= usize::from(self.status(stage).wants_checkpoint);
        self.ledger.end_turn(stage, status);
        self.slots.set_waiting(stage, status.ready);
        if let Some(awaited) = status.awaits_synchronized {
            self.ledger
                .synchronize(awaited, self.clock.now().synchronized());
        }
        if let Some(work) = grant {
            self.slots.answer(stage, used);
            if used {
                self.ledger.begin_work(stage);
                self.running.insert(work, stage);
            }
        }
    }

    /// Returns the stage whose work it was.
    pub fn commit(
        &mut self,
        work: WorkId,
        outcome: Outcome,
        deliveries: Vec<Delivery>,
    ) -> Option<StageId> {
        let stage = self.end_work(work)?;
        self.clock.count_commit();
        for delivery in deliveries {
            let batches = Input::Batches(delivery.port, delivery.batches);
            self.ledger.send(delivery.stage, batches);
        }
        self.ledger.send(stage, Input::Outcome(work, outcome));
        Some(stage)
    }

    /// Returns the stage, which gets the bundle's input back.
    pub fn abort(&mut self, work: WorkId, has_failed: bool) -> Option<StageId> {
        let stage = self.end_work(work)?;
        self.ledger.send(stage, Input::Abort(work, has_failed));
        Some(stage)
    }

    fn end_work(&mut self, work: WorkId) -> Option<StageId> {
        let stage = self.running.remove(&work)?;
        self.ledger.end_work(stage);
        self.slots.release(stage);
        Some(stage)
    }

    /// Gives out turns until there is something to wait for. Every outbox is then empty.
    pub fn advance(
        &mut self,
        wall: ProcessingTime,
        errands: Errands,
        mut send: impl FnMut(StageId, Turn),
    ) -> Verdict {
        self.clock.observe(wall);
        loop {
            while let Some(stage) = self.clock.pop_due() {
                self.ledger.poke(stage);
            }
            self.give_turns(errands.pause, &mut send);
            let wake_at = self.clock.next_wake();
            if errands.is_asking || !self.running.is_empty() || !self.ledger.is_settled() {
                return Verdict::Continue { wake_at };
            }
            if errands.wants_checkpoint || self.wanting_checkpoint > 0 {
                return match wake_at {
                    Some(_) => Verdict::Continue { wake_at },
                    None => Verdict::AwaitsCheckpoint,
                };
            }
            if self.ledger.is_finished() {
                return Verdict::Done;
            }
            if self.clock.step() {
                self.step_test_streams();
            } else if !self.clock.jump() {
                return match wake_at {
                    Some(_) => Verdict::Continue { wake_at },
                    None => Verdict::Stuck(self.why_stuck()),
                };
            }
        }
    }

    /// A stage that is being told something gets a grant with it, in case that makes it ready.
    /// This saves a round trip between one bundle's end and the next one's start.
    fn give_turns(&mut self, pause: Pause, send: &mut impl FnMut(StageId, Turn)) {
        let mut owed = self.ledger.take_owed();
        for stage in &owed {
            self.slots.set_waiting(*stage, true);
        }
        let granted = self.slots.grant(pause, |stage| {
            is_held_back(&self.ledger, stage, self.backlog_bytes)
        });
        let mut turn = |stage, grant| {
            let inputs = self.ledger.begin_turn(stage);
            let now = self.clock.now();
            send(stage, Turn { inputs, now, grant });
        };
        for stage in granted {
            owed.remove(&stage);
            turn(stage, Some(self.next_work));
            self.next_work.0 += 1;
        }
        owed.into_iter().for_each(|stage| turn(stage, None));
    }

    fn step_test_streams(&mut self) {
        for (index, stage) in self.plan.stages.iter().enumerate() {
            if let Kind::TestStream(_) = stage.spec.kind {
                self.ledger
                    .send(StageId(index), Input::Signal(Signal::Step));
            }
        }
    }

    fn why_stuck(&self) -> Failure {
        let mut stages = (0..self.plan.stages.len()).map(StageId);
        let last = stages.rfind(|id| self.status(*id).output_watermark < EventTime::MAX);
        let mut text = "The job is stuck: nothing is running, and nothing can start.".to_owned();
        for stage in std::iter::successors(last, |stage| self.waits_for(*stage)) {
            let (name, hold) = (&self.plan.stages[stage.0].name, self.status(stage).hold);
            text += &format!("\n'{name}' is held at {}: {}.", hold.time, hold.reason);
        }
        Failure::new(&[], text)
    }
}

fn is_held_back(ledger: &Ledger, stage: StageId, backlog_bytes: usize) -> bool {
    let is_behind = |id| ledger.status(id).runnable_bytes > backlog_bytes && ledger.is_busy(id);
    ledger.consumers(stage).any(is_behind)
}
