//! The batches that have reached a shard and are not grouped yet.

use std::collections::{BTreeSet, VecDeque};

use super::summary::Summary;
use crate::encoding::{ElementFormat, Reader};
use crate::snapshot::Arrival;
use crate::time::{EventTime, earlier};
use crate::windowing::{TimestampCombiner, Windowing};

/// How much of a shard is looked at to count its windows.
pub const GLANCE: usize = 200;

/// An arrival's handle cannot spill, so a long window of tiny commits is grouped as it goes.
const MAX_WAITING_ARRIVALS: usize = 4096;

#[derive(Debug, Default)]
pub struct Inbox {
    arrivals: VecDeque<Arrival>,
    bytes: usize,
    count: usize,
    /// These two are lower bounds: they do not rise as arrivals leave, until none is left.
    earliest: Option<EventTime>,
    first_window_end: Option<EventTime>,
}

impl Inbox {
    pub fn push(&mut self, arrival: Arrival) {
        let batch = &arrival.batch;
        self.bytes += batch.extent.len();
        self.count += batch.count;
        self.earliest = earlier(self.earliest, Some(batch.earliest));
        self.first_window_end = earlier(self.first_window_end, Some(batch.first_window_end));
        self.arrivals.push_back(arrival);
    }

    pub fn append(&mut self, later: Inbox) {
        later.arrivals.into_iter().for_each(|a| self.push(a));
    }

    pub fn front(&self) -> Option<&Arrival> {
        self.arrivals.front()
    }

    pub fn pop(&mut self) -> Option<Arrival> {
        let arrival = self.arrivals.pop_front()?;
        self.bytes -= arrival.batch.extent.len();
        self.count -= arrival.batch.count;
        if self.arrivals.is_empty() {
            *self = Self::default();
        }
        Some(arrival)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds the last instants of its windows to `ends`: of all of them, unless it is large.
    pub fn find_windows(&self, format: &ElementFormat, ends: &mut BTreeSet<EventTime>) {
        let stride = self.arrivals.len().div_ceil(GLANCE).max(1);
        let share = (GLANCE * stride).div_ceil(self.arrivals.len().max(1));
        for Arrival { batch, .. } in self.arrivals.iter().step_by(stride) {
            ends.insert(batch.first_window_end);
            let bytes = batch.extent.read_if_resident().unwrap_or_default();
            let mut reader = Reader::new(&bytes);
            for element in (0..share).map_while(|_| format.read(&mut reader).ok()) {
                let found = element.for_each_window(|window| {
                    ends.insert(window.max_timestamp());
                    Ok(())
                });
                found.ok();
            }
        }
    }

    pub fn summary(&self, windowing: &Windowing) -> Summary {
        let can_wait =
            windowing.trigger.waits_for_watermark() && self.arrivals.len() <= MAX_WAITING_ARRIVALS;
        Summary {
            is_urgent: !can_wait && !self.arrivals.is_empty(),
            alarm: self.first_window_end,
            hold: match windowing.timestamps {
                TimestampCombiner::EndOfWindow => self.first_window_end,
                _ => self.earliest,
            },
            elements: self.count,
            bytes: self.bytes,
            ..Summary::default()
        }
    }

    pub fn save(&self) -> Vec<Arrival> {
        self.arrivals.clone().into()
    }
}
