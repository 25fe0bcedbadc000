//! Why a stage waits: the chain of holds, and the same in plain words.

use fresnel_coordinator::observation::Observation;
use fresnel_engine::hold::Reason;
use fresnel_engine::stage::StageId;
use fresnel_engine::time::{self, ProcessingTime};
use fresnel_planner::Outline;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::stage::WaitingWindows;
use super::time::{EventTime, span_in_words};

/// Past this many links, those that only pass the wait on are left out.
const WHOLE_LINKS: usize = 6;

/// A watermark that moved this recently is not being held.
const MOVING_MILLIS: i64 = 500;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub stage: usize,
    step: String,
    reason: HoldReason,
    time: EventTime,
    /// How long that stage's output watermark has stood still.
    age_millis: i64,
    text: String,
    /// The stages after this link that are left out.
    skipped: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum HoldReason {
    Upstream,
    SideInput,
    RunningBundle,
    PendingElements,
    SourceEstimate,
    Timer,
    OpenWindow,
    Source,
    Checkpoint,
}

impl From<Reason> for HoldReason {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Upstream => Self::Upstream,
            Reason::SideInput(_) => Self::SideInput,
            Reason::RunningBundle => Self::RunningBundle,
            Reason::PendingElements => Self::PendingElements,
            Reason::Residual => Self::SourceEstimate,
            Reason::Timer => Self::Timer,
            Reason::OpenWindow => Self::OpenWindow,
            Reason::Source => Self::Source,
            Reason::Checkpoint => Self::Checkpoint,
        }
    }
}

pub fn chain(stage: StageId, outline: &Outline, observation: &Observation) -> Vec<Hold> {
    let mut chain: Vec<Hold> = Vec::new();
    for id in observation.chain(stage) {
        let seen = &observation.stages[id.0];
        let hold = seen.status.hold;
        let only_passes_on = hold.reason == Reason::Upstream && seen.waits_for.is_some();
        match chain.len() {
            _ if seen.status.output_watermark == time::EventTime::MAX => {}
            links @ WHOLE_LINKS.. if only_passes_on => chain[links - 1].skipped += 1,
            _ => chain.push(Hold {
                stage: id.0,
                step: outline.stages[id.0].name.clone(),
                reason: hold.reason.into(),
                time: seen.status.output_watermark.into(),
                age_millis: observation.now.millis_since(seen.activity.still_since),
                text: match seen.held_back && seen.waits_for.is_none() {
                    true => "it is held back until a later stage catches up".to_owned(),
                    false => match seen.status.awaited_timer.filter(|_| hold.reason == Reason::Timer) {
                        Some(family) => format!(
                            "its timer '{}' was set again after its window expired, and its key has state",
                            outline.stages[id.0].timers[family]
                        ),
                        None => hold.reason.to_string(),
                    },
                },
                skipped: 0,
            }),
        }
    }
    chain
}

pub fn in_words(
    name: &str,
    chain: &[Hold],
    windows: Option<&WaitingWindows>,
    now: ProcessingTime,
) -> String {
    let (Some(own), Some(root)) = (chain.first(), chain.last()) else {
        return format!("{name} has finished.");
    };
    let mut sentences = Vec::new();
    let for_side_input = own.reason == HoldReason::SideInput;
    if let Some(WaitingWindows { count, first_end }) = windows {
        let noun = if *count == 1 { "window" } else { "windows" };
        let what = match for_side_input {
            true => "a side input".to_owned(),
            false => first_end.in_words(now),
        };
        sentences.push(format!("{name} has {count} {noun} waiting for {what}."));
    } else if chain.len() > 1 {
        let what = if for_side_input {
            "a side input"
        } else {
            "its input"
        };
        sentences.push(format!("{name} is waiting for {what}."));
    }
    let between = chain[1..]
        .iter()
        .filter(|link| link.reason == HoldReason::SideInput);
    sentences.extend(between.map(|link| format!("{} is waiting for a side input.", link.step)));
    let (time, age) = (root.time.in_words(now), span_in_words(root.age_millis));
    let Hold { step, text, .. } = root;
    let is_moving = root.age_millis < MOVING_MILLIS && matches!(root.time, EventTime::Millis(_));
    sentences.push(match is_moving {
        true => format!("{step} sets the pace, and has moved the watermark to {time}."),
        false => format!("{step} has held the watermark at {time} for {age}: {text}."),
    });
    sentences.join(" ")
}
