//! What a shard's groups wait for, in the order that it will come. The cost of a firing follows
//! the groups that are due, not those that exist.

use std::collections::BTreeSet;

use super::group::Waits;
use super::index::GroupId;
use super::summary::Summary;
use super::table::Horizon;
use crate::hold::Holds;
use crate::time::{EventTime, ProcessingTime};
use crate::trigger::Deadlines;

#[derive(Debug, Default)]
pub struct Agenda {
    alarms: BTreeSet<(EventTime, GroupId)>,
    processing: BTreeSet<(ProcessingTime, GroupId)>,
    synchronized: BTreeSet<(ProcessingTime, GroupId)>,
    holds: Holds,
}

fn reschedule<T: Ord>(
    set: &mut BTreeSet<(T, GroupId)>,
    id: GroupId,
    old: Option<T>,
    new: Option<T>,
) {
    if old == new {
        return;
    }
    if let Some(old) = old {
        set.remove(&(old, id));
    }
    set.extend(new.map(|new| (new, id)));
}

impl Agenda {
    pub fn update(&mut self, id: GroupId, waits: &mut Waits, new: Waits) {
        let old = std::mem::replace(waits, new);
        let (was, is) = (old.deadlines, new.deadlines);
        reschedule(&mut self.alarms, id, old.alarm, new.alarm);
        reschedule(&mut self.processing, id, was.processing, is.processing);
        reschedule(
            &mut self.synchronized,
            id,
            was.synchronized,
            is.synchronized,
        );
        if old.hold != new.hold {
            old.hold.into_iter().for_each(|at| self.holds.release(at));
            new.hold.into_iter().for_each(|at| self.holds.add(at));
        }
    }

    /// The groups whose windows have ended or expired, and then those whose trigger's time has come.
    pub fn due(&self, horizon: Horizon) -> impl Iterator<Item = GroupId> {
        let alarms = self.alarms.iter();
        let ended = alarms.take_while(move |(at, _)| at.is_passed_by(horizon.watermark));
        let clocks = [
            (&self.processing, horizon.now),
            (&self.synchronized, horizon.synchronized),
        ];
        let reached = clocks
            .into_iter()
            .flat_map(|(set, now)| set.range(..=(now, GroupId(u32::MAX))));
        ended.map(|(_, id)| *id).chain(reached.map(|(_, id)| *id))
    }

    pub fn summary(&self) -> Summary {
        Summary {
            alarm: self.alarms.first().map(|(at, _)| *at),
            deadlines: Deadlines {
                processing: self.processing.first().map(|(at, _)| *at),
                synchronized: self.synchronized.first().map(|(at, _)| *at),
            },
            hold: self.holds.earliest(),
            ..Summary::default()
        }
    }
}
