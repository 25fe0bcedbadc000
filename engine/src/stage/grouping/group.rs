//! One key in one window: its values, its trigger, and the rules for its panes.

use super::index::KeyId;
use super::values::{ValueList, ValuePool};
use crate::Result;
use crate::encoding::{Reader, write};
use crate::pane::{Pane, Timing};
use crate::time::EventTime;
use crate::trigger::{Deadlines, TriggerState};
use crate::window::Window;
use crate::windowing::{EmptyOnTimePane, TimestampCombiner, Windowing};

/// Why a pane is being considered.
#[derive(Debug, Clone, Copy)]
pub struct Occasion {
    pub triggered: bool,
    /// The watermark has only now passed the end of the window.
    pub at_end: bool,
    pub at_expiry: bool,
}

/// What the table's indexes say of a group, so that it can be found there again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Waits {
    pub alarm: Option<EventTime>,
    pub hold: Option<EventTime>,
    pub deadlines: Deadlines,
}

#[derive(Debug)]
pub struct Group {
    pub key: KeyId,
    pub window: Window,
    pub values: ValueList,
    pub trigger: TriggerState,
    /// The watermark has passed the end of the window.
    pub ended: bool,
    /// It waits in the table's list of groups to look at.
    pub touched: bool,
    pub waits: Waits,
    /// Some of the elements that no pane has shown came in an early pane, and are to leave in one.
    pub has_early_input: bool,
    /// A drain caused some of its elements.
    pub is_draining: bool,
    /// It has elements that no pane has shown.
    fresh: bool,
    /// The next pane's timestamp, if any of those elements was on time.
    timestamp: Option<EventTime>,
    last_pane: Option<Pane>,
}

impl Group {
    pub fn new(key: KeyId, window: Window, watermark: EventTime, windowing: &Windowing) -> Self {
        Self {
            key,
            ended: window.max_timestamp().is_passed_by(watermark),
            window,
            values: ValueList::default(),
            trigger: TriggerState::new(&windowing.trigger),
            touched: false,
            waits: Waits::default(),
            has_early_input: false,
            is_draining: false,
            fresh: false,
            timestamp: None,
            last_pane: None,
        }
    }

    /// All but its key, its window and its values. What it waits for follows from the rest.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let flags = [self.is_draining, self.has_early_input, self.ended];
        let flags = flags
            .into_iter()
            .fold(0, |bits, flag| bits << 1 | u8::from(flag));
        out.extend([flags, self.fresh.into()]);
        write::optional(out, self.timestamp, |out, at| {
            write::millis(out, at.millis())
        });
        write::optional(out, self.last_pane, |out, pane| pane.encode(out));
        self.trigger.encode(out);
    }

    pub fn read(
        key: KeyId,
        window: Window,
        reader: &mut Reader<'_>,
        w: &Windowing,
    ) -> Result<Self> {
        let mut group = Self::new(key, window, EventTime::MIN, w);
        let [flags, fresh] = reader.array()?;
        [group.is_draining, group.has_early_input, group.ended] =
            [4, 2, 1].map(|bit| flags & bit != 0);
        group.fresh = fresh != 0;
        group.timestamp = reader.optional(Reader::timestamp)?;
        group.last_pane = reader.optional(Pane::read)?;
        group.trigger.restore(reader)?;
        Ok(group)
    }

    /// A closed group drops its input, and is kept only to remember that.
    #[inline]
    pub fn is_closed(&self, windowing: &Windowing) -> bool {
        self.trigger.is_finished() && !windowing.outlives_trigger
    }

    /// Notes an element, and returns whether the group's hold may have changed. An element that
    /// is already behind the stage's output watermark has no say in the pane's timestamp.
    #[inline]
    pub fn note(&mut self, at: EventTime, output_watermark: EventTime, w: &Windowing) -> bool {
        let before = (self.fresh, self.timestamp);
        self.fresh = true;
        let at = match w.timestamps {
            TimestampCombiner::EndOfWindow => self.window.max_timestamp(),
            _ => at,
        };
        if !self.ended && at >= output_watermark {
            self.combine_timestamp(at, w);
        }
        before != (self.fresh, self.timestamp)
    }

    #[inline]
    fn combine_timestamp(&mut self, at: EventTime, windowing: &Windowing) {
        let so_far = self.timestamp.unwrap_or(at);
        self.timestamp = Some(match windowing.timestamps {
            TimestampCombiner::Earliest => so_far.min(at),
            _ => so_far.max(at),
        });
    }

    /// Takes in a group that merges into this one.
    pub fn absorb(&mut self, other: Group, pool: &mut ValuePool, windowing: &Windowing) {
        pool.join(&mut self.values, other.values);
        self.trigger.absorb(&other.trigger);
        self.fresh |= other.fresh;
        self.has_early_input |= other.has_early_input;
        self.is_draining |= other.is_draining;
        if let Some(at) = other.timestamp {
            self.combine_timestamp(at, windowing);
        }
    }

    /// Becomes the result of a merge. That is a new window, so its panes count from the start.
    pub fn move_to(&mut self, window: Window, watermark: EventTime, windowing: &Windowing) {
        if window != self.window {
            self.last_pane = None;
            self.ended = window.max_timestamp().is_passed_by(watermark);
            self.trigger.on_merge(&windowing.trigger, self.ended);
        }
        let is_on_time = self.timestamp.is_some() || self.fresh && !self.ended;
        if is_on_time && windowing.timestamps == TimestampCombiner::EndOfWindow {
            self.timestamp = Some(window.max_timestamp());
        }
        self.window = window;
    }

    /// The time at which the watermark next matters.
    pub fn alarm(&self, windowing: &Windowing) -> EventTime {
        let expiry = windowing.lateness.expiry(&self.window);
        match self.ended {
            true => expiry,
            false => expiry.min(self.window.max_timestamp()),
        }
    }

    /// A pane that is on time holds its timestamp. Any other keeps its window open downstream.
    pub fn hold(&self, windowing: &Windowing) -> Option<EventTime> {
        let owes_a_pane = (self.fresh || windowing.empty_last_pane) && !self.is_closed(windowing);
        let expiry = windowing.lateness.expiry(&self.window);
        owes_a_pane.then(|| self.timestamp.unwrap_or(expiry))
    }

    /// The pane to emit and its timestamp, unless it would be empty and unwanted.
    pub fn next_pane(&mut self, occasion: Occasion, w: &Windowing) -> Option<(EventTime, Pane)> {
        let is_last = occasion.at_expiry || self.is_closed(w);
        let only_early_so_far = self.last_pane.is_none_or(|p| p.timing == Timing::Early);
        let timing = match only_early_so_far {
            true if !self.ended => Timing::Early,
            true if occasion.at_end || self.timestamp.is_some() => Timing::OnTime,
            _ => Timing::Late,
        };
        let wanted_on_time = match w.empty_on_time_pane {
            EmptyOnTimePane::Never => false,
            EmptyOnTimePane::IfTriggered => occasion.triggered,
            EmptyOnTimePane::Always => true,
        };
        let is_wanted = std::mem::take(&mut self.fresh)
            || timing == Timing::OnTime && wanted_on_time
            || is_last && w.empty_last_pane;
        let end = self.window.max_timestamp();
        let timestamp = self.timestamp.take().map_or(end, |at| at.min(end));
        is_wanted.then(|| {
            let pane = Pane::after(self.last_pane, timing, is_last);
            self.last_pane = Some(pane);
            (timestamp, pane)
        })
    }
}
