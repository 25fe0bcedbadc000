//! Joins a key's windows: sessions by the runner's own rule, and others as the SDK says.

use smallvec::SmallVec;

use super::super::index::{GroupId, KeyId};
use super::super::merging::{Merge, Question};
use super::{GroupTable, Horizon};
use crate::window::Window;
use crate::windowing::Windowing;

impl GroupTable {
    /// Merges the sessions that `window` overlaps, if there are any. A key's open sessions
    /// never overlap each other, so those are neighbours in the index. A closed one merges with
    /// nothing, or it would swallow those that are open.
    pub(super) fn join_sessions(
        &mut self,
        key: KeyId,
        window: &Window,
        w: &Windowing,
    ) -> Option<GroupId> {
        let (start, end) = window.bounds()?;
        let mut span = (start, end);
        let mut sources = SmallVec::<[GroupId; 4]>::new();
        for (session, id) in self.open_after(key, start, w) {
            match session.bounds() {
                Some((from, to)) if from < end => span = (span.0.min(from), span.1.max(to)),
                _ => break,
            }
            sources.push(id);
        }
        self.merge(key, &sources, Window::interval(span.0, span.1), w)
    }

    fn open_after(
        &self,
        key: KeyId,
        millis: i64,
        w: &Windowing,
    ) -> impl Iterator<Item = (&Window, GroupId)> {
        let windows = self.index.ending_after(key, millis);
        windows.filter(|(_, id)| !self.groups[id.0 as usize].is_closed(w))
    }

    /// Joins `sources` into the first of them, which becomes the group of `result`.
    fn merge(
        &mut self,
        key: KeyId,
        sources: &[GroupId],
        result: Window,
        windowing: &Windowing,
    ) -> Option<GroupId> {
        let (&id, others) = sources.split_first()?;
        let is_closed = |id: &GroupId| self.groups[id.0 as usize].is_closed(windowing);
        if let Some(closed) = self.index.get(key, &result).filter(is_closed) {
            return Some(closed);
        }
        if others.is_empty() && self.groups[id.0 as usize].window == result {
            return Some(id);
        }
        let mut touched = false;
        for &other in others {
            let other = self.remove(other);
            touched |= other.touched;
            self.groups[id.0 as usize].absorb(other, &mut self.pool, windowing);
        }
        let group = &mut self.groups[id.0 as usize];
        self.index.remove(key, group.window.clone());
        self.index.insert(key, result.clone(), id);
        group.move_to(result, self.horizon.watermark, windowing);
        if touched && !std::mem::replace(&mut group.touched, true) {
            self.touched.push(id);
        }
        self.reschedule(id, windowing);
        Some(id)
    }

    /// If this group's key has new windows, stops for all such keys with groups that are touched.
    pub(super) fn ask_about_touched(&mut self, id: GroupId) -> bool {
        let key = |id: &GroupId| Some(self.groups.get(id.0 as usize)?.key);
        let is_unmerged = |key: &KeyId| self.unmerged.contains(key);
        if key(&id).is_some_and(|key| is_unmerged(&key)) {
            self.asking = self
                .touched
                .iter()
                .filter_map(key)
                .filter(is_unmerged)
                .collect();
        }
        self.has_questions()
    }

    /// Stops for the keys with new windows that have a group due by `horizon`, if there are any.
    pub(super) fn ask_about_due(&mut self, horizon: Horizon) -> bool {
        if self.merged_until != Some(horizon) {
            let keys = self
                .agenda
                .due(horizon)
                .map(|id| self.groups[id.0 as usize].key);
            self.asking = keys.filter(|key| self.unmerged.contains(key)).collect();
            self.merged_until = self.asking.is_empty().then_some(horizon);
        }
        self.has_questions()
    }

    /// The keys that wait for the SDK, each with all of its open windows.
    pub fn questions(&self, windowing: &Windowing) -> Vec<Question> {
        let question = |&key: &KeyId| {
            let windows = self.open_after(key, i64::MIN, windowing);
            let windows = windows.map(|(window, _)| window.clone()).collect();
            Question { key, windows }
        };
        self.asking.iter().map(question).collect()
    }

    pub fn apply_answer(&mut self, key: KeyId, merges: Vec<Merge>, windowing: &Windowing) {
        self.unmerged.remove(&key);
        self.asking.remove(&key);
        for merge in merges {
            let windows = merge.sources.iter().chain([&merge.result]);
            let mut sources: Vec<_> = windows.filter_map(|w| self.index.get(key, w)).collect();
            sources.sort();
            sources.dedup();
            self.merge(key, &sources, merge.result, windowing);
        }
    }
}
