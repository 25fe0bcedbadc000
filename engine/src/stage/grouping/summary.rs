//! What some groups and their input wait for, in a form that adds up and is cheap to ask.

use super::table::Horizon;
use crate::time::{EventTime, earlier};
use crate::trigger::Deadlines;

#[derive(Debug, Clone, Copy, Default)]
pub struct Summary {
    /// There is work, whatever the time.
    pub is_urgent: bool,
    /// There is work once the watermark has passed this.
    pub alarm: Option<EventTime>,
    pub deadlines: Deadlines,
    /// The earliest timestamp of the panes to come.
    pub hold: Option<EventTime>,
    pub groups: usize,
    /// Elements that are not grouped yet.
    pub elements: usize,
    /// Of both.
    pub bytes: usize,
}

impl Summary {
    pub fn and(self, other: Self) -> Self {
        let (ours, theirs) = (self.deadlines, other.deadlines);
        Self {
            is_urgent: self.is_urgent || other.is_urgent,
            alarm: earlier(self.alarm, other.alarm),
            deadlines: Deadlines {
                processing: earlier(ours.processing, theirs.processing),
                synchronized: earlier(ours.synchronized, theirs.synchronized),
            },
            hold: earlier(self.hold, other.hold),
            groups: self.groups + other.groups,
            elements: self.elements + other.elements,
            bytes: self.bytes + other.bytes,
        }
    }

    pub fn is_due(&self, horizon: Horizon) -> bool {
        let is_passed = |at: EventTime| at.is_passed_by(horizon.watermark);
        self.is_urgent || self.alarm.is_some_and(is_passed) || horizon.has_reached(self.deadlines)
    }
}
