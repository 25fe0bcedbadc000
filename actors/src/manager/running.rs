//! The bundles that are with workers, and when to ask one for part of its input back.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fresnel_engine::stage::{Bundle, Kind, Purpose, StageId, WorkId};
use fresnel_planner::EnvironmentId;
use tokio::sync::mpsc;

use super::slots::Room;
use crate::bundle::{Order, Orders, Yield};
use crate::job::JobContext;
use crate::metrics::{Reading, elements_in};
use crate::options::Key;

/// With no core free, a split helps only a bundle that waits for something. Each one doubles this.
const FIRST_SPLIT_FOR_A_SLOT: Duration = Duration::from_secs(2);

/// One whose steps pass on more than this is computing.
const WAITING_ELEMENTS_PER_SECOND: u64 = 5000;

/// A source that has emitted nothing may be idle, and must be checkpointed for its watermark to
/// move. It may also be slow to start, and never get going if it is. So the wait doubles.
const FIRST_IDLE_CHECKPOINT: Duration = Duration::from_secs(1);
const LONGEST_IDLE_CHECKPOINT: Duration = Duration::from_secs(8);
const LONGEST_START: Duration = Duration::from_secs(120);

pub struct Running {
    job: Arc<JobContext>,
    bundles: BTreeMap<WorkId, RunningBundle>,
    idle_checkpoints: HashMap<StageId, Duration>,
    /// While draining: work before this began with restrictions that were not truncated.
    drained_from: Option<WorkId>,
}

struct RunningBundle {
    stage: StageId,
    purpose: Purpose,
    failures: u32,
    /// Dropping it abandons the bundle.
    orders: mpsc::UnboundedSender<Order>,
    may_split: bool,
    is_endless: bool,
    started: Instant,
    split_for_a_slot_at: Duration,
    /// Since its last report. The part that it gives back may not have taken its slot yet.
    was_asked_to_share: bool,
}

impl Running {
    pub fn new(job: Arc<JobContext>) -> Self {
        Self {
            job,
            bundles: BTreeMap::new(),
            idle_checkpoints: HashMap::new(),
            drained_from: None,
        }
    }

    pub fn add_bundle(&mut self, id: WorkId, stage: StageId, bundle: &Bundle) -> Orders {
        let (orders, receiver) = mpsc::unbounded_channel();
        let may_split = bundle.may_split && !self.job.options.has(Key::NoSplitting);
        let is_endless = may_split && self.job.plan.stages[stage.0].is_unbounded_source();
        let running = RunningBundle {
            stage,
            purpose: bundle.purpose,
            failures: bundle.failures,
            orders,
            // The far half of an endless range would hold the watermark and never have anything to read.
            may_split: may_split && !is_endless,
            is_endless,
            started: Instant::now(),
            split_for_a_slot_at: FIRST_SPLIT_FOR_A_SLOT,
            was_asked_to_share: false,
        };
        if self.drained_from.is_some_and(|first| id < first) {
            self.interrupt(&running);
        }
        self.bundles.insert(id, running);
        let idle = self.idle_checkpoints.get(&stage).copied();
        Orders {
            receiver,
            checkpoint_if_idle: is_endless.then(|| idle.unwrap_or(FIRST_IDLE_CHECKPOINT)),
        }
    }

    pub fn remove(&mut self, id: WorkId, gain: Yield) {
        let Some(RunningBundle { stage, .. }) = self.bundles.remove(&id) else {
            return;
        };
        let last = self.idle_checkpoints.remove(&stage);
        let doubled = last.unwrap_or(FIRST_IDLE_CHECKPOINT).saturating_mul(2);
        self.idle_checkpoints.extend(match gain {
            Yield::Output => None,
            Yield::Movement => Some((stage, doubled.min(LONGEST_IDLE_CHECKPOINT))),
            Yield::Nothing => Some((stage, doubled.min(LONGEST_START))),
        });
    }

    /// Called each time that a bundle has outlasted its environment's patience.
    pub fn consider_split(&mut self, id: WorkId, room: Room, metrics: &[Reading]) {
        let promised = self.shares_beside(id);
        let Some(bundle) = self.bundles.get_mut(&id).filter(|b| b.may_split) else {
            return;
        };
        let age = bundle.started.elapsed();
        let is_slow = age >= bundle.split_for_a_slot_at
            && elements_in(metrics) < age.as_secs() * WAITING_ELEMENTS_PER_SECOND;
        bundle.was_asked_to_share = match room {
            Room::None => false,
            Room::Slots(spare) => is_slow && spare > promised,
            Room::Core => true,
        };
        if bundle.was_asked_to_share {
            bundle.split_for_a_slot_at = FIRST_SPLIT_FOR_A_SLOT.max(age * 2);
            bundle.orders.send(Order::Share).ok();
        }
    }

    /// How many other bundles in this one's environment may be about to give a part back.
    fn shares_beside(&self, id: WorkId) -> usize {
        let environment = |b: &RunningBundle| self.job.plan.stages[b.stage.0].environment();
        let own = self.bundles.get(&id).and_then(environment);
        let others = self.bundles.iter().filter(|(other, _)| **other != id);
        others
            .filter(|(_, b)| b.was_asked_to_share && environment(b) == own)
            .count()
    }

    pub fn drain(&mut self, next_work: WorkId) {
        self.drained_from = Some(next_work);
        self.interrupt_all();
    }

    pub fn interrupt_all(&self) {
        self.bundles.values().for_each(|b| self.interrupt(b));
    }

    /// Splits a bundle for no reason, or checkpoints it, where the model allows that.
    pub fn disturb(&self, id: WorkId, prefers_checkpoint: bool) {
        match self.bundles.get(&id) {
            Some(bundle) if bundle.may_split && !prefers_checkpoint => {
                bundle.orders.send(Order::Share).ok();
            }
            Some(bundle) if bundle.may_split || bundle.is_endless => self.interrupt(bundle),
            _ => {}
        }
    }

    /// How often its input had failed before it started.
    pub fn failures(&self, id: WorkId) -> Option<u32> {
        Some(self.bundles.get(&id)?.failures)
    }

    pub fn is_empty(&self) -> bool {
        self.bundles.is_empty()
    }

    pub fn is_draining(&self) -> bool {
        self.drained_from.is_some()
    }

    /// Gets a bundle's restrictions back.
    fn interrupt(&self, bundle: &RunningBundle) {
        let kind = &self.job.plan.stages[bundle.stage.0].spec.kind;
        if bundle.purpose == Purpose::Process && matches!(kind, Kind::Splittable { .. }) {
            bundle.orders.send(Order::Checkpoint).ok();
        }
    }

    pub fn abort(&mut self) {
        self.bundles.clear();
    }

    /// The user's steps that have bundles in an environment.
    pub fn steps_in(&self, environment: EnvironmentId) -> Vec<String> {
        let stages = self.bundles.values();
        let stages = stages.map(|bundle| &self.job.plan.stages[bundle.stage.0]);
        let stages = stages.filter(|stage| stage.environment() == Some(environment));
        let steps: indexmap::IndexSet<_> = stages.flat_map(|stage| &stage.steps).collect();
        steps.into_iter().cloned().collect()
    }
}
