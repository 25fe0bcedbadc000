//! A stage's watermarks, now and in the past.

use fresnel_coordinator::observation::Observation;
use fresnel_engine::stage::{Port, StageId};
use fresnel_planner::Outline;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::time::EventTime;
use super::why::{self, Hold};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Stage {
    /// Its index among the job's stages.
    pub id: usize,
    /// The user's name for its first step.
    pub name: String,
    kind: String,
    steps: Vec<String>,
    inputs: Vec<Input>,
    input_watermark: EventTime,
    output_watermark: EventTime,
    /// From this stage to the root cause. Empty once the stage has finished.
    pub held_by: Vec<Hold>,
    /// The chain in a sentence or two, with times in UTC.
    pub why: String,
    #[schema(required)]
    pub waiting_windows: Option<WaitingWindows>,
    elements_in: u64,
    elements_out: u64,
    /// Input that waits only for its turn.
    backlog_bytes: usize,
    running_bundles: usize,
    committed_bundles: u64,
    dropped_late: u64,
    /// It starts no work, because a stage after it is behind.
    held_back: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Input {
    stage: usize,
    side_input: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct WaitingWindows {
    /// Of a large input, only a part is looked at.
    pub count: usize,
    pub first_end: EventTime,
}

impl Stage {
    pub fn new(id: StageId, outline: &Outline, observation: &Observation) -> Self {
        let (planned, seen) = (&outline.stages[id.0], &observation.stages[id.0]);
        let inputs = planned.inputs.iter().map(|(stage, port)| Input {
            stage: stage.0,
            side_input: *port != Port::Main,
        });
        let windows = seen.inspection.inventory.waiting_windows;
        let waiting_windows = windows.map(|(count, first)| WaitingWindows {
            count,
            first_end: first.plus(1).into(),
        });
        let held_by = why::chain(id, outline, observation);
        Self {
            id: id.0,
            name: planned.name.clone(),
            kind: planned.kind.to_owned(),
            steps: planned.steps.clone(),
            inputs: inputs.collect(),
            input_watermark: seen.status.input_watermark.into(),
            output_watermark: seen.status.output_watermark.into(),
            why: why::in_words(
                &planned.name,
                &held_by,
                waiting_windows.as_ref(),
                observation.now,
            ),
            held_by,
            waiting_windows,
            elements_in: seen.activity.elements_in,
            elements_out: seen.activity.elements_out,
            backlog_bytes: seen.status.runnable_bytes,
            running_bundles: seen.activity.running,
            committed_bundles: seen.activity.committed,
            dropped_late: seen.status.dropped,
            held_back: seen.held_back,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Watermarks {
    now: i64,
    stages: Vec<History>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct History {
    id: usize,
    /// Each is a wall time, the input watermark and the output watermark.
    points: Vec<(i64, EventTime, EventTime)>,
}

impl Watermarks {
    pub fn only(mut self, wanted: Option<Vec<usize>>, since: Option<i64>) -> Self {
        self.stages.retain_mut(|stage| {
            stage.points.retain(|(wall, ..)| Some(*wall) >= since);
            wanted.as_ref().is_none_or(|ids| ids.contains(&stage.id))
        });
        self
    }

    pub fn new(observation: &Observation) -> Self {
        let stages = observation.stages.iter().enumerate().map(|(id, stage)| {
            let points = stage.activity.history.points().iter();
            let points = points.map(|p| (p.wall.0, p.input.into(), p.output.into()));
            History {
                id,
                points: points.collect(),
            }
        });
        Self {
            now: observation.now.0,
            stages: stages.collect(),
        }
    }
}
