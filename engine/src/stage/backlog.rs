//! The input of a stage without keys: what waits, what runs, and how much the next bundle takes.
//!
//! By itself it is an ordinary stage: one of steps that keep nothing between elements.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use super::source_width::SourceWidth;
use super::{Bundle, Outcome, Port, Signal, Split, Stage, Status, Work, WorkId};
use crate::Result;
use crate::batch::Batch;
use crate::encoding::ElementFormat;
use crate::hold::{Hold, Holds, Reason};
use crate::shard::ShardSet;
use crate::snapshot::{Pending, Snapshot, Watermarks};
use crate::strict::Choices;
use crate::time::{EventTime, Now, ProcessingTime, Synchronized};

/// Travels in fewer chunks than any SDK queues for a bundle, so a slow bundle blocks no other.
pub const BUNDLE_BYTES: usize = 8 << 20;

/// Long enough to hide the cost of a bundle, and short enough for output to flow.
const BUNDLE_SECONDS: f64 = 0.5;

/// Once all input has arrived, longer bundles combine more and write fewer files. This much is
/// lost to a failure.
const LONG_BUNDLE_SECONDS: f64 = 5.0;

/// Less work than this costs more to spread than to do.
const SPREAD_SECONDS: f64 = 0.002;

/// What the workers of a stage can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pace {
    /// How many bundles compute at once.
    pub cores: usize,
    /// How many bundles may be open at once, counting those that wait for something.
    pub slots: usize,
    /// After this long, a bundle is taken to be waiting and not computing.
    pub patience_millis: i64,
}

pub struct Backlog {
    pub watermarks: Watermarks,
    /// Of an unbounded source.
    pub source: Option<SourceWidth>,
    format: ElementFormat,
    pace: Pace,
    /// Whether a bundle may end in the middle of a batch.
    divisible: bool,
    waiting: VecDeque<Pending>,
    waiting_holds: Holds,
    waiting_count: usize,
    waiting_bytes: usize,
    running: BTreeMap<WorkId, Vec<Pending>>,
    /// The input of running bundles that have given back part of an element.
    narrowed: HashMap<WorkId, Vec<Pending>>,
    running_holds: Holds,
    /// Shards with a pane in a running bundle, by bundle.
    running_panes: HashMap<WorkId, ShardSet>,
    /// The input's, and the holds on it of all that waits or runs.
    synchronized: Synchronized,
    synchronized_holds: Holds<Synchronized>,
    last_start: ProcessingTime,
    seconds_per_element: Option<f64>,
    /// In strict mode.
    choices: Option<Choices>,
}

impl Backlog {
    pub fn new(format: ElementFormat, pace: Pace, divisible: bool) -> Self {
        Self {
            watermarks: Watermarks::default(),
            source: None,
            format,
            pace,
            divisible,
            waiting: VecDeque::new(),
            waiting_holds: Holds::default(),
            waiting_count: 0,
            waiting_bytes: 0,
            running: BTreeMap::new(),
            narrowed: HashMap::new(),
            choices: None,
            running_holds: Holds::default(),
            running_panes: HashMap::new(),
            synchronized: Synchronized::default(),
            synchronized_holds: Holds::default(),
            last_start: ProcessingTime::default(),
            seconds_per_element: None,
        }
    }

    /// Whether there is always more to do, though no more input comes.
    pub fn is_endless(&self) -> bool {
        self.source.is_some()
    }

    pub fn format(&self) -> &ElementFormat {
        &self.format
    }

    /// Makes a batch that is new here hold synchronized processing time where that is now.
    pub fn stamp(&self, batch: Batch, hold: EventTime) -> Pending {
        let batch = Batch {
            synchronized: self.synchronized,
            ..batch
        };
        Pending { batch, hold }
    }

    pub fn push_back(&mut self, pending: Pending) {
        self.count_in(&pending);
        self.waiting.push_back(pending);
    }

    fn push_front(&mut self, pending: Pending) {
        self.count_in(&pending);
        self.waiting.push_front(pending);
    }

    fn count_in(&mut self, pending: &Pending) {
        self.waiting_holds.add(pending.hold);
        self.synchronized_holds.add(pending.batch.synchronized);
        self.waiting_count += pending.batch.count;
        self.waiting_bytes += pending.batch.extent.len();
    }

    pub fn pop_front(&mut self) -> Option<Pending> {
        let pending = self.waiting.pop_front()?;
        self.waiting_holds.release(pending.hold);
        self.synchronized_holds.release(pending.batch.synchronized);
        self.waiting_count -= pending.batch.count;
        self.waiting_bytes -= pending.batch.extent.len();
        Some(pending)
    }

    pub fn running(&self) -> impl Iterator<Item = WorkId> {
        self.running.keys().copied()
    }

    /// The least of the input watermark and the holds here.
    pub fn hold(&self) -> Hold {
        let hold = self.watermarks.upstream();
        hold.or_earlier(self.running_holds.earliest(), Reason::RunningBundle)
            .or_earlier(self.waiting_holds.earliest(), Reason::PendingElements)
    }

    /// When the next bundle may start, if time is all that it waits for.
    fn next_start(&self) -> Option<ProcessingTime> {
        let (mut width, patience_millis) = self.width();
        // A bundle for one pane is mostly the cost of setting it up, during which its worker waits.
        if self
            .waiting
            .front()
            .is_some_and(|next| next.batch.origin.is_some())
        {
            width = width.max(self.pace.slots);
        }
        self.next_is_in_order()
            .then(|| match self.running.len() < width {
                true => ProcessingTime(i64::MIN),
                false => self.last_start.plus(patience_millis),
            })
    }

    /// How many bundles run at once, and after how long without a start one more does.
    fn width(&self) -> (usize, i64) {
        match &self.source {
            Some(source) => source.width(self.waiting_count),
            None => (self.pace.cores, self.pace.patience_millis),
        }
    }

    fn next_is_in_order(&self) -> bool {
        self.waiting.front().is_some_and(|next| {
            let mut running = self.running_panes.values();
            !running.any(|shards| shards.overlaps(next.batch.ordered_by))
        })
    }

    /// Moves the output watermark up to `hold`, and says what work there is.
    pub fn report(&mut self, hold: Hold, wall: ProcessingTime) -> Status {
        let next_start = self.next_start();
        Status {
            ready: next_start.is_some_and(|at| at <= wall),
            wake_at: next_start.filter(|at| *at > wall),
            runnable_bytes: self.waiting_bytes,
            synchronized: self
                .synchronized_holds
                .earliest()
                .unwrap_or(self.synchronized),
            ..self.watermarks.advance_output(hold)
        }
    }

    /// Spreads what waits over the free cores, and keeps a bundle short once its speed is known.
    fn next_count(&mut self) -> usize {
        if let Some(choices) = self.choices.as_mut().filter(|_| self.divisible) {
            return choices.part_of(self.waiting_count);
        }
        let free = self.width().0.saturating_sub(self.running.len()).max(1);
        let share = self.waiting_count.div_ceil(free);
        match self.seconds_per_element {
            _ if !self.divisible => self.waiting_count,
            None => share,
            Some(seconds) => {
                let least = (SPREAD_SECONDS / seconds) as usize;
                let most = (self.bundle_seconds() / seconds) as usize;
                share.max(least).min(most).max(1)
            }
        }
    }

    /// A long bundle must be one that an idle core can take a share of.
    fn bundle_seconds(&self) -> f64 {
        let next = self.waiting.front();
        let may_split = next.is_some_and(|next| next.batch.ordered_by.is_empty());
        match may_split && !self.is_endless() && self.watermarks.input == EventTime::MAX {
            true => LONG_BUNDLE_SECONDS,
            false => BUNDLE_SECONDS,
        }
    }

    pub fn start(&mut self, id: WorkId, wall: ProcessingTime) -> Result<Option<Bundle>> {
        if self.next_start().is_none_or(|at| at > wall) {
            return Ok(None);
        }
        let wanted = self.next_count().max(1);
        let first = self.waiting.front().map(|first| &first.batch);
        let mut bundle = Bundle {
            origin: first.and_then(|batch| batch.origin.clone()),
            failures: first.map_or(0, |batch| batch.failures),
            ..Bundle::default()
        };
        let mut taken = Vec::new();
        let mut panes = ShardSet::default();
        let mut bytes = 0;
        while bundle.count < wanted && bytes < BUNDLE_BYTES && self.next_is_in_order() {
            let is_alike = self.waiting.front().is_some_and(|Pending { batch, .. }| {
                batch.origin == bundle.origin && batch.failures == bundle.failures
            });
            let Some(mut pending) = is_alike.then(|| self.pop_front()).flatten() else {
                break;
            };
            // The rest of a batch of panes could not start until this bundle ends, so cutting it
            // pays only when the bundle would be long.
            let worth_cutting = pending.batch.ordered_by.is_empty()
                || self.seconds_per_element.is_some()
                || self.choices.is_some();
            if pending.batch.count > wanted - bundle.count && worth_cutting {
                let batch = pending
                    .batch
                    .split_off(wanted - bundle.count, &self.format)?;
                let hold = pending.hold;
                self.push_front(Pending { batch, hold });
            }
            bytes += pending.batch.extent.len();
            if let Some(groups) = &pending.batch.large_groups {
                bundle.large_groups.push(groups.clone());
                bytes += BUNDLE_BYTES;
            }
            panes = panes.union(pending.batch.ordered_by);
            bundle.count += pending.batch.count;
            bundle.input.push(pending.batch.extent.clone());
            self.running_holds.add(pending.hold);
            self.synchronized_holds.add(pending.batch.synchronized);
            taken.push(pending);
        }
        bundle.may_split = panes.is_empty() && self.divisible;
        if !panes.is_empty() {
            self.running_panes.insert(id, panes);
        }
        self.running.insert(id, taken);
        self.last_start = wall;
        Ok(Some(bundle))
    }

    /// Takes the elements of a running bundle from `first` on out of it, and returns them in order.
    pub fn take_back(&mut self, id: WorkId, first: usize) -> Result<Vec<Pending>> {
        let Some(input) = self.running.get_mut(&id) else {
            return Ok(Vec::new());
        };
        let mut returned = Vec::new();
        let mut to_keep = first;
        for pending in input {
            if to_keep < pending.batch.count {
                // What stays may be empty, but it keeps its hold until the bundle commits.
                let batch = pending.batch.split_off(to_keep, &self.format)?;
                let hold = pending.hold;
                returned.push(Pending { batch, hold });
            }
            to_keep -= pending.batch.count;
        }
        Ok(returned)
    }

    /// Notes that a bundle now has only its first `whole` elements, and then `primaries`.
    pub fn narrow(
        &mut self,
        id: WorkId,
        mut whole: usize,
        mut primaries: Vec<Batch>,
    ) -> Result<()> {
        primaries
            .iter_mut()
            .for_each(|batch| self.inherit(id, batch));
        let mut input = self.running.get(&id).cloned().unwrap_or_default();
        let hold = input.iter().map(|pending| pending.hold).min();
        for Pending { batch, .. } in &mut input {
            if whole < batch.count {
                batch.split_off(whole, &self.format)?;
            }
            whole -= batch.count;
        }
        let hold = hold.unwrap_or(EventTime::MIN);
        input.extend(primaries.into_iter().map(|batch| Pending { batch, hold }));
        self.narrowed.insert(id, input);
        Ok(())
    }

    /// Makes what a running bundle gives back a part of its input, as far as others can tell.
    pub fn inherit(&self, id: WorkId, batch: &mut Batch) {
        if let Some(Pending { batch: first, .. }) = self.running.get(&id).and_then(|i| i.first()) {
            batch.origin.clone_from(&first.origin);
            (batch.synchronized, batch.failures) = (first.synchronized, first.failures);
        }
    }

    /// What would have to run again, were this bundle lost.
    pub fn input_of(&self, id: WorkId) -> impl Iterator<Item = &Pending> {
        let input = self.narrowed.get(&id).or(self.running.get(&id));
        input
            .into_iter()
            .flatten()
            .filter(|p| p.batch.count > 0 || p.batch.origin.is_some())
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Pending> {
        self.waiting.iter()
    }

    /// Ends a bundle, and returns its input.
    pub fn abort(&mut self, id: WorkId, has_failed: bool) -> Vec<Pending> {
        let mut input: Vec<Pending> = self.input_of(id).cloned().collect();
        for pending in &mut input {
            pending.batch.failures += u32::from(has_failed);
        }
        self.remove(id);
        input
    }

    /// Puts back what a bundle returned, ahead of everything that came later.
    pub fn put_back(&mut self, returned: Vec<Pending>) {
        for pending in returned.into_iter().rev() {
            self.push_front(pending);
        }
    }

    /// Returns how many elements the bundle had.
    fn remove(&mut self, id: WorkId) -> usize {
        self.running_panes.remove(&id);
        self.narrowed.remove(&id);
        let mut count = 0;
        for pending in self.running.remove(&id).unwrap_or_default() {
            self.running_holds.release(pending.hold);
            self.synchronized_holds.release(pending.batch.synchronized);
            count += pending.batch.count;
        }
        count
    }

    pub fn finish(&mut self, id: WorkId, elapsed: Duration) {
        let count = self.remove(id);
        if count > 0 {
            self.seconds_per_element = Some(elapsed.as_secs_f64().max(1e-6) / count as f64);
        }
    }
}

impl Stage for Backlog {
    /// Batches hold the watermark that they arrived under, not their own timestamps. So bounded
    /// input holds the start of time until all of it is done, and a step may move timestamps back.
    fn handle_batches(&mut self, _: Port, batches: Vec<Batch>, _: Now) -> Result<()> {
        for batch in batches {
            self.push_back(self.stamp(batch, self.watermarks.input));
        }
        Ok(())
    }

    fn handle_watermark(&mut self, _: Port, watermark: EventTime, _: Now) -> Result<()> {
        self.watermarks.advance_input(watermark);
        Ok(())
    }

    fn handle_outcome(&mut self, id: WorkId, outcome: Outcome, _: Now) -> Result<()> {
        self.finish(id, outcome.into_bundle()?.elapsed);
        Ok(())
    }

    fn handle_split(&mut self, id: WorkId, split: Split, _: Now) -> Result<()> {
        let returned = self.take_back(id, split.first_returned)?;
        self.put_back(returned);
        Ok(())
    }

    fn handle_abort(&mut self, id: WorkId, has_failed: bool) -> Result<()> {
        let input = self.abort(id, has_failed);
        self.put_back(input);
        Ok(())
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Strict(seed) => self.choices = Some(Choices::new(seed, "sizes")),
            Signal::Synchronized(Port::Main, value) => self.synchronized = value,
            _ => {}
        }
    }

    fn save(&mut self) -> Result<Snapshot> {
        let running = self.running().flat_map(|id| self.input_of(id));
        Ok(Snapshot {
            watermarks: self.watermarks,
            backlog: running.chain(&self.waiting).cloned().collect(),
            ..Snapshot::default()
        })
    }

    fn restore(&mut self, from: Snapshot) -> Result<()> {
        self.watermarks = from.watermarks;
        self.put_back(from.backlog);
        Ok(())
    }

    fn poll_status(&mut self, now: Now) -> Result<Status> {
        Ok(self.report(self.hold(), now.wall))
    }

    fn poll_work(&mut self, id: WorkId, now: Now) -> Result<Option<Work>> {
        Ok(self.start(id, now.wall)?.map(Work::Bundle))
    }
}
