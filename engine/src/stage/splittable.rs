//! A stage that starts with a splittable DoFn. Its elements are restrictions, which come back as
//! residuals until they are done. Each residual holds the watermark at its own estimate.

use std::collections::{BTreeMap, HashSet};

use super::backlog::{Backlog, Pace};
use super::source_width::SourceWidth;
use super::{Bundle, Outcome, Port, Purpose, Residual, Signal, Split};
use super::{Inventory, Stage, Status, Work, WorkId};
use crate::Result;
use crate::batch::{Batch, Layout};
use crate::encoding::ElementFormat;
use crate::hold::{Holds, Reason};
use crate::partition::partition;
use crate::segment::SegmentStore;
use crate::snapshot::{self, Pending, Resting, Snapshot};
use crate::time::{EventTime, Now, ProcessingTime, earlier};

pub struct Splittable {
    backlog: Backlog,
    store: SegmentStore,
    /// Residuals that asked to be resumed later, by that time on the wall clock.
    resting: BTreeMap<ProcessingTime, Vec<Pending>>,
    /// The holds of all that is outside the backlog.
    holds: Holds,
    drain: Option<Drain>,
}

/// Once a drain starts, each restriction is truncated exactly once.
#[derive(Default)]
struct Drain {
    /// Bundles that were running when it started. What they give back is not yet truncated.
    earlier_bundles: HashSet<WorkId>,
    to_truncate: Vec<Pending>,
    truncating: BTreeMap<WorkId, Vec<Pending>>,
}

impl Splittable {
    pub fn new(format: ElementFormat, pace: Pace, unbounded: bool, store: SegmentStore) -> Self {
        let mut backlog = Backlog::new(format, pace, true);
        backlog.source = unbounded.then(|| SourceWidth::new(pace));
        Self {
            backlog,
            store,
            resting: BTreeMap::new(),
            holds: Holds::default(),
            drain: None,
        }
    }

    fn batches(&self, elements: &[u8]) -> Result<Vec<Batch>> {
        let format = self.backlog.format();
        let mut batches = partition(elements.into(), format, Layout::Whole, &self.store)?;
        batches.retain(|batch| batch.count > 0);
        Ok(batches)
    }

    fn pending(&self, elements: &[u8], hold: EventTime) -> Result<Vec<Pending>> {
        let batches = self.batches(elements)?.into_iter();
        Ok(batches
            .map(|batch| self.backlog.stamp(batch, hold))
            .collect())
    }

    /// Queues restrictions for truncation if they need it, and otherwise returns them.
    /// `from` is the bundle that gave them back, if any did.
    fn divert(&mut self, from: Option<WorkId>, restrictions: Vec<Pending>) -> Vec<Pending> {
        match &mut self.drain {
            Some(drain) if from.is_none_or(|id| drain.earlier_bundles.contains(&id)) => {
                for pending in restrictions {
                    self.holds.add(pending.hold);
                    drain.to_truncate.push(pending);
                }
                Vec::new()
            }
            _ => restrictions,
        }
    }

    /// The bundle must still count as running. `was_split` says that the runner asked for these.
    fn resume(
        &mut self,
        from: WorkId,
        residuals: Vec<Residual>,
        was_split: bool,
        now: Now,
    ) -> Result<()> {
        for residual in residuals {
            // Only a DoFn that reads without end stops by itself, or estimates a watermark. What it
            // has left is new work, and all else is a part of the bundle's.
            let is_new =
                self.backlog.is_endless() && (!was_split || residual.watermark > EventTime::MIN);
            let mut restrictions = self.pending(&residual.element, residual.watermark)?;
            for Pending { batch, .. } in &mut restrictions {
                let fresh = (batch.synchronized, 0);
                self.backlog.inherit(from, batch);
                if is_new {
                    (batch.synchronized, batch.failures) = fresh;
                }
            }
            let delay = i64::try_from(residual.delay.as_millis()).unwrap_or(i64::MAX);
            for pending in self.divert(Some(from), restrictions) {
                if delay == 0 {
                    self.backlog.push_back(pending);
                } else {
                    self.holds.add(pending.hold);
                    let at = self.resting.entry(now.wall.plus(delay));
                    at.or_default().push(pending);
                }
            }
        }
        Ok(())
    }

    fn wake(&mut self, until: ProcessingTime) {
        while let Some(first) = self.resting.first_entry().filter(|e| *e.key() <= until) {
            for Pending { batch, hold } in first.remove() {
                self.holds.release(hold);
                self.backlog.push_back(self.backlog.stamp(batch, hold));
            }
        }
    }
}

impl Stage for Splittable {
    fn handle_batches(&mut self, _: Port, batches: Vec<Batch>, _: Now) -> Result<()> {
        let hold = self.backlog.watermarks.input;
        let arrived = batches
            .into_iter()
            .map(|batch| self.backlog.stamp(batch, hold));
        for pending in self.divert(None, arrived.collect()) {
            self.backlog.push_back(pending);
        }
        Ok(())
    }

    fn handle_watermark(&mut self, port: Port, watermark: EventTime, now: Now) -> Result<()> {
        self.backlog.handle_watermark(port, watermark, now)
    }

    fn handle_outcome(&mut self, id: WorkId, outcome: Outcome, now: Now) -> Result<()> {
        let result = outcome.into_bundle()?;
        let truncated = self.drain.as_mut().and_then(|d| d.truncating.remove(&id));
        let Some(given) = truncated else {
            let running = self.backlog.running().count();
            if let Some(source) = &mut self.backlog.source {
                source.note(&result, running, now.wall);
            }
            self.resume(id, result.residuals, false, now)?;
            self.backlog.finish(id, result.elapsed);
            return Ok(());
        };
        given.iter().for_each(|p| self.holds.release(p.hold));
        let hold = given.iter().map(|pending| pending.hold).min();
        for mut pending in self.pending(&result.answer.concat(), hold.unwrap_or(EventTime::MIN))? {
            pending.batch.origin = given.first().and_then(|first| first.batch.origin.clone());
            self.backlog.push_back(pending);
        }
        Ok(())
    }

    fn handle_split(&mut self, id: WorkId, split: Split, now: Now) -> Result<()> {
        let returned = self.backlog.take_back(id, split.first_returned)?;
        let returned = self.divert(Some(id), returned);
        self.backlog.put_back(returned);
        if !split.residuals.is_empty() {
            let primaries = self.batches(&split.primaries.concat())?;
            self.backlog.narrow(id, split.kept_whole, primaries)?;
        }
        self.resume(id, split.residuals, true, now)
    }

    fn handle_abort(&mut self, id: WorkId, has_failed: bool) -> Result<()> {
        if let Some(drain) = &mut self.drain
            && let Some(mut given) = drain.truncating.remove(&id)
        {
            given
                .iter_mut()
                .for_each(|p| p.batch.failures += u32::from(has_failed));
            drain.to_truncate.extend(given);
            return Ok(());
        }
        let input = self.backlog.abort(id, has_failed);
        let input = self.divert(Some(id), input);
        self.backlog.put_back(input);
        Ok(())
    }

    fn save(&mut self) -> Result<Snapshot> {
        let is_whole = |id: &WorkId| self.drain.iter().any(|d| d.earlier_bundles.contains(id));
        let (whole, ready): (Vec<_>, Vec<_>) = self.backlog.running().partition(is_whole);
        let inputs = |ids: Vec<WorkId>| ids.into_iter().flat_map(|id| self.backlog.input_of(id));
        let drain = self.drain.iter();
        let untruncated = drain.flat_map(|d| d.truncating.values().flatten().chain(&d.to_truncate));
        let resting = self.resting.iter().flat_map(|(&until, residuals)| {
            let residuals = residuals.iter().cloned();
            residuals.map(move |residual| Resting { until, residual })
        });
        Ok(Snapshot {
            watermarks: self.backlog.watermarks,
            backlog: inputs(ready)
                .chain(self.backlog.waiting())
                .cloned()
                .collect(),
            splittable: snapshot::Splittable {
                resting: resting.collect(),
                is_draining: self.drain.is_some(),
                to_truncate: inputs(whole).chain(untruncated).cloned().collect(),
            },
            ..Snapshot::default()
        })
    }

    fn restore(&mut self, from: Snapshot) -> Result<()> {
        self.backlog.watermarks = from.watermarks;
        self.backlog.put_back(from.backlog);
        for Resting { until, residual } in from.splittable.resting {
            self.holds.add(residual.hold);
            self.resting.entry(until).or_default().push(residual);
        }
        self.drain = from.splittable.is_draining.then(Drain::default);
        self.divert(None, from.splittable.to_truncate);
        Ok(())
    }

    fn handle_signal(&mut self, signal: Signal) {
        self.backlog.handle_signal(signal);
        if signal != Signal::Drain || self.drain.is_some() {
            return;
        }
        self.drain = Some(Drain {
            earlier_bundles: self.backlog.running().collect(),
            ..Drain::default()
        });
        self.wake(ProcessingTime(i64::MAX));
        let waiting = std::iter::from_fn(|| self.backlog.pop_front()).collect();
        self.divert(None, waiting);
    }

    fn poll_status(&mut self, now: Now) -> Result<Status> {
        self.wake(now.wall);
        let mut hold = self.backlog.hold();
        if self.backlog.is_endless() && hold.reason != Reason::Upstream {
            hold.reason = Reason::Residual;
        }
        let hold = hold.or_earlier(self.holds.earliest(), Reason::Residual);
        let status = self.backlog.report(hold, now.wall);
        let must_truncate = self.drain.iter().any(|d| !d.to_truncate.is_empty());
        Ok(Status {
            ready: status.ready || must_truncate,
            wake_at: earlier(status.wake_at, self.resting.keys().next().copied()),
            ..status
        })
    }

    fn inventory(&self) -> Inventory {
        let resting = self.resting.values().map(Vec::len).sum();
        Inventory {
            waiting_windows: None,
            counts: vec![("restrictions waiting to resume", resting)],
        }
    }

    fn poll_work(&mut self, id: WorkId, now: Now) -> Result<Option<Work>> {
        if let Some(drain) = &mut self.drain
            && !drain.to_truncate.is_empty()
        {
            let origin = drain.to_truncate[0].batch.origin.clone();
            let alike = drain
                .to_truncate
                .extract_if(.., |p| p.batch.origin == origin);
            let given: Vec<Pending> = alike.collect();
            let bundle = Bundle {
                failures: given.iter().map(|p| p.batch.failures).max().unwrap_or(0),
                purpose: Purpose::Truncate,
                count: given.iter().map(|pending| pending.batch.count).sum(),
                input: given.iter().map(|p| p.batch.extent.clone()).collect(),
                ..Bundle::default()
            };
            drain.truncating.insert(id, given);
            return Ok(Some(Work::Bundle(bundle)));
        }
        // A restriction that never ends must be open to checkpoints, whatever else is true of it.
        let bundle = self.backlog.start(id, now.wall)?.map(|bundle| Bundle {
            may_split: true,
            ..bundle
        });
        Ok(bundle.map(Work::Bundle))
    }
}
