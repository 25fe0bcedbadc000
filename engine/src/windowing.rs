//! A collection's windowing strategy, in the terms that a grouping works with.

use crate::time::EventTime;
use crate::trigger::Trigger;
use crate::window::Window;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Merging {
    #[default]
    Never,
    /// Overlapping intervals merge. Those that only touch do not.
    Sessions,
    /// Only a worker knows what merges.
    AskTheSdk,
}

/// How a pane's timestamp follows from those of its elements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TimestampCombiner {
    #[default]
    EndOfWindow,
    Earliest,
    Latest,
}

/// When a window's on-time pane is emitted although it has nothing new.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum EmptyOnTimePane {
    #[default]
    Never,
    /// Only if the trigger itself fires at the end of the window.
    IfTriggered,
    /// Also if the window expires at its end.
    Always,
}

/// How often a trigger is asked whether it is ready.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Evaluation {
    #[default]
    PerBatch,
    PerElement,
}

/// How long after its end a window still takes elements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AllowedLateness {
    pub millis: i64,
}

impl AllowedLateness {
    /// The window is gone once the watermark has passed this.
    #[inline]
    pub fn expiry(self, window: &Window) -> EventTime {
        let expiry = window.max_timestamp().plus(self.millis);
        expiry.min(EventTime::END_OF_GLOBAL_WINDOW)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Windowing {
    pub merging: Merging,
    pub trigger: Trigger,
    pub evaluation: Evaluation,
    /// If set, a finished trigger stops firing but drops nothing: the rest is the window's last pane.
    pub outlives_trigger: bool,
    /// What comes in an early pane leaves in one, however slow the stages between are.
    pub keeps_panes_early: bool,
    pub accumulating: bool,
    pub lateness: AllowedLateness,
    pub timestamps: TimestampCombiner,
    pub empty_on_time_pane: EmptyOnTimePane,
    pub empty_last_pane: bool,
}

impl Windowing {
    /// Whether a key and window can have more than one pane, whose order then matters.
    pub fn fires_repeatedly(&self) -> bool {
        !self.trigger.waits_for_watermark()
            || self.lateness.millis > 0 && self.trigger != Trigger::Never
    }
}
