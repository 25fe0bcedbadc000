//! What can be seen of a job at one moment. Its large parts are shared, so it is cheap to take,
//! and each is bounded however long the job runs.

mod history;

use std::collections::VecDeque;
use std::sync::Arc;

use fresnel_engine::sample::Sampler;
use fresnel_engine::segment::Usage;
use fresnel_engine::stage::{Inventory, StageId, Status, WorkId};
use fresnel_engine::time::ProcessingTime;

pub use self::history::{History, Point};

const RECENT_BUNDLES: usize = 100;

#[derive(Debug, Clone, Default)]
pub struct Observation {
    pub now: ProcessingTime,
    pub memory: Usage,
    pub stages: Vec<StageObservation>,
}

#[derive(Debug, Clone, Default)]
pub struct StageObservation {
    pub status: Status,
    /// The stage that it waits for, unless it holds its watermark for a reason of its own.
    pub waits_for: Option<StageId>,
    pub held_back: bool,
    pub activity: Activity,
    pub inspection: Inspection,
}

/// What the stage itself has to tell.
#[derive(Debug, Clone, Default)]
pub struct Inspection {
    pub inventory: Inventory,
    pub sampler: Arc<Sampler>,
}

/// What the coordinator has seen a stage do.
#[derive(Debug, Clone, Default)]
pub struct Activity {
    pub elements_in: u64,
    pub elements_out: u64,
    pub running: usize,
    pub committed: u64,
    /// When its output watermark last moved.
    pub still_since: ProcessingTime,
    pub history: Arc<History>,
    /// The most recent, oldest first.
    pub bundles: Arc<VecDeque<BundleRecord>>,
}

#[derive(Debug, Clone, Copy)]
pub struct BundleRecord {
    id: WorkId,
    pub started: ProcessingTime,
    pub ended: Option<ProcessingTime>,
    pub elements_in: u64,
    pub elements_out: u64,
}

impl Activity {
    /// `counts` are those that it had before a restart.
    pub(crate) fn new(counts: [u64; 3], now: ProcessingTime) -> Self {
        let [elements_in, elements_out, committed] = counts;
        let mut activity = Self {
            elements_in,
            elements_out,
            committed,
            still_since: now,
            ..Self::default()
        };
        Arc::make_mut(&mut activity.history).record(now, &Status::default());
        activity
    }

    pub(crate) fn counts(&self) -> [u64; 3] {
        [self.elements_in, self.elements_out, self.committed]
    }

    pub(crate) fn note_status(&mut self, old: &Status, new: &Status, now: ProcessingTime) {
        let has_moved = new.output_watermark != old.output_watermark;
        if has_moved {
            self.still_since = now;
        }
        if has_moved || new.input_watermark != old.input_watermark {
            Arc::make_mut(&mut self.history).record(now, new);
        }
    }

    pub(crate) fn note_start(&mut self, id: WorkId, elements_in: usize, now: ProcessingTime) {
        self.running += 1;
        let bundles = Arc::make_mut(&mut self.bundles);
        if bundles.len() == RECENT_BUNDLES {
            bundles.pop_front();
        }
        bundles.push_back(BundleRecord {
            id,
            started: now,
            ended: None,
            elements_in: elements_in as u64,
            elements_out: 0,
        });
    }

    pub(crate) fn note_commit(&mut self, id: WorkId, elements_out: usize, now: ProcessingTime) {
        self.committed += 1;
        self.elements_out += elements_out as u64;
        self.note_end(id, elements_out, now);
    }

    pub(crate) fn note_end(&mut self, id: WorkId, elements_out: usize, now: ProcessingTime) {
        self.running -= 1;
        let mut bundles = Arc::make_mut(&mut self.bundles).iter_mut();
        if let Some(record) = bundles.rfind(|record| record.id == id) {
            record.ended = Some(now);
            record.elements_out = elements_out as u64;
        }
    }
}

impl Observation {
    /// From `stage` to the one that holds its watermark for a reason of its own.
    pub fn chain(&self, stage: StageId) -> impl Iterator<Item = StageId> {
        std::iter::successors(Some(stage), |stage| self.stages[stage.0].waits_for)
    }

    /// About how much memory it keeps alive.
    pub fn size(&self) -> usize {
        let size = |stage: &StageObservation| {
            size_of::<StageObservation>()
                + size_of_val(stage.activity.history.points())
                + stage.activity.bundles.len() * size_of::<BundleRecord>()
                + stage.inspection.sampler.size()
        };
        self.stages.iter().map(size).sum()
    }
}
