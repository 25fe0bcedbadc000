//! What the planner says of a stage, and the state machine that follows from it.

use std::sync::Arc;

use super::Stage;
use super::backlog::{Backlog, Pace};
use super::grouping::{Grouping, GroupingSpec};
use super::impulse::Impulse;
use super::side_input_gate::SideInputGate;
use super::splittable::Splittable;
use super::stable_input_gate::StableInputGate;
use super::stateful::{Stateful, StatefulSpec, TimeDomain};
use super::test_stream::{ScriptStep, TestStream};
use super::watch::{Watch, WatchMode};
use crate::batch::Layout;
use crate::encoding::ElementFormat;
use crate::segment::SegmentStore;
use crate::side_input::SideInputSpec;

#[derive(Debug, Clone)]
pub enum Kind {
    Impulse,
    TestStream(Vec<ScriptStep>),
    Ordinary,
    Splittable { unbounded: bool },
    Stateful(Arc<StatefulSpec>),
    Grouping(Arc<GroupingSpec>),
    Watch(WatchMode),
}

impl Kind {
    /// Whether anything in it falls due as processing time passes.
    pub fn keeps_processing_time(&self) -> bool {
        match self {
            Self::Grouping(spec) => spec.windowing.trigger.uses_processing_time(),
            Self::Stateful(spec) => spec.families.contains(&TimeDomain::Processing),
            _ => false,
        }
    }

    pub fn is_keyed(&self) -> bool {
        matches!(self, Self::Stateful(_) | Self::Grouping(_))
    }

    /// Whether its input's keys are as common as those of the user's elements.
    pub fn has_users_keys(&self) -> bool {
        self.is_keyed() && !matches!(self, Self::Grouping(grouping) if grouping.is_lifted)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Impulse => "impulse",
            Self::TestStream(_) => "test stream",
            Self::Ordinary => "ordinary",
            Self::Splittable { .. } => "splittable",
            Self::Stateful(_) => "stateful",
            Self::Grouping(_) => "grouping",
            Self::Watch(_) => "watch",
        }
    }
}

#[derive(Debug, Clone)]
pub struct StageSpec {
    pub kind: Kind,
    /// Of the main input; for a source, of its output.
    pub format: ElementFormat,
    pub side_inputs: Vec<SideInputSpec>,
    /// The input comes from a TestStream, whose events each stay in one bundle.
    pub scripted: bool,
    pub needs_stable_input: bool,
}

impl StageSpec {
    /// How the main input must be arranged.
    pub fn layout(&self) -> Layout {
        match self.kind {
            Kind::Grouping(_) => Layout::ByShard,
            Kind::Stateful(_) => Layout::ByWindowAndShard,
            _ if self.side_inputs.iter().any(|side| !side.is_global()) => Layout::ByWindow,
            _ => Layout::Whole,
        }
    }

    pub fn build(&self, pace: Pace, store: &SegmentStore) -> Box<dyn Stage> {
        let (format, store) = (self.format.clone(), store.clone());
        let mut stage: Box<dyn Stage> = match &self.kind {
            Kind::Impulse => Box::<Impulse>::default(),
            Kind::TestStream(script) => Box::new(TestStream::new(script)),
            Kind::Ordinary => Box::new(Backlog::new(format, pace, !self.scripted)),
            Kind::Splittable { unbounded } => {
                Box::new(Splittable::new(format, pace, *unbounded, store.clone()))
            }
            Kind::Stateful(spec) => {
                Box::new(Stateful::new(spec.clone(), format, pace, store.clone()))
            }
            Kind::Watch(mode) => Box::new(Watch::new(*mode, format, pace, &store)),
            Kind::Grouping(spec) => Box::new(Grouping::new(spec.clone(), format, store.clone())),
        };
        if !self.side_inputs.is_empty() {
            stage = Box::new(SideInputGate::new(stage, &self.side_inputs, store));
        }
        if self.needs_stable_input {
            stage = Box::new(StableInputGate::new(stage));
        }
        stage
    }
}
