//! A stage that starts with a DoFn that has state or timers. A bundle leases whole shards, so a
//! key is in one bundle at a time.

mod shard;
mod timer_runs;
mod timers;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use self::shard::{Context, StatefulShard};
use self::timer_runs::TimerRuns;
use self::timers::Timer;
use super::backlog::{BUNDLE_BYTES, Pace};
use super::{Bundle, Inventory, Outcome, Port, Signal, Stage, Status, Watermarks, Work, WorkId};
use crate::batch::Batch;
use crate::encoding::{ElementFormat, Reader, Shape, TimerChange, TimerTimes};
use crate::segment::SegmentStore;
use crate::shard::{SHARDS, ShardId, ShardSet};
use crate::snapshot::{self, Snapshot};
use crate::state::{StateLease, StateSpec};
use crate::strict::Choices;
use crate::time::{EventTime, Now, ProcessingTime, Synchronized, earlier};
use crate::windowing::AllowedLateness;
use crate::{Error, Result};

/// A few hundred elements, which keep Python busy for longer than it takes to set a bundle up.
const SPREAD_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeDomain {
    Event,
    Processing,
}

#[derive(Debug, Clone, Default)]
pub struct StatefulSpec {
    pub state: Arc<StateSpec>,
    /// The time domain of each timer family.
    pub families: Vec<TimeDomain>,
    /// Their names, by which saved timers find their family in a job's new code.
    pub family_names: Vec<String>,
    /// The family in which the runner itself sets a timer for each key, at its window's expiry.
    pub expiration_family: Option<usize>,
    pub lateness: AllowedLateness,
    pub time_sorted: bool,
    /// An event-time timer fires when the watermark reaches it, and not only once it has passed.
    pub timers_fire_on_reaching: bool,
    /// The SDK has said that a callback is given a timer, which it could set or clear.
    pub callbacks_take_timers: bool,
}

impl StatefulSpec {
    /// Without the prefix that Python and Java give it.
    pub fn timer_name(&self, family: usize) -> &str {
        let name = &self.family_names[family];
        let bare = name.strip_prefix("ts-").or(name.strip_prefix("tfs-"));
        bare.unwrap_or(name)
    }

    /// What a worker has set, in a window with this expiry.
    fn timer(&self, family: usize, times: TimerTimes, expiry: EventTime, now: Now) -> Timer {
        let domain = self.families[family];
        Timer {
            times,
            domain,
            due: match domain {
                TimeDomain::Event if self.timers_fire_on_reaching => times.fire,
                TimeDomain::Event => times.fire.saturating_add(1),
                TimeDomain::Processing => now.rebase(ProcessingTime(times.fire)).0,
            },
            // Its output is in this window, which must not expire downstream before it fires.
            hold: EventTime::from_millis(times.hold).min(expiry),
            is_expiration: false,
        }
    }
}

/// What a running bundle has.
#[derive(Default)]
struct Loan {
    shards: Vec<ShardId>,
    /// Those of them that it fires timers for, and the timers' families.
    firing: ShardSet,
    families: Vec<usize>,
    has_run: bool,
}

pub struct Stateful {
    context: Context,
    store: SegmentStore,
    pace: Pace,
    /// How many bundles the ready shards are shared among. It never falls while one runs.
    width: usize,
    shards: BTreeMap<ShardId, StatefulShard>,
    /// As of the last status.
    ready: ShardSet,
    next_shard: ShardId,
    running: HashMap<WorkId, Loan>,
    runs: TimerRuns,
    dropped: u64,
    dropped_timers: u64,
    /// In strict mode.
    choices: Option<Choices>,
}

impl Stateful {
    pub fn new(
        spec: Arc<StatefulSpec>,
        format: ElementFormat,
        pace: Pace,
        store: SegmentStore,
    ) -> Self {
        Self {
            runs: TimerRuns::new(&spec),
            context: Context {
                spec,
                format,
                watermarks: Watermarks::default(),
                synchronized: Synchronized::default(),
            },
            store,
            pace,
            width: 1,
            shards: BTreeMap::new(),
            ready: ShardSet::default(),
            next_shard: ShardId::default(),
            running: HashMap::new(),
            dropped: 0,
            dropped_timers: 0,
            choices: None,
        }
    }

    /// These bundles spend much of their time waiting for state, so more run than compute. On a
    /// lone core that pays only with many keys or much input.
    fn set_width(&mut self) {
        let bytes: usize = self.shards.values().map(StatefulShard::inbox_bytes).sum();
        let is_little = self.ready.len() < SHARDS / 2 && bytes < SPREAD_BYTES;
        if self.pace.cores > 1 || !is_little {
            self.width = self.pace.slots;
        } else if self.running.is_empty() {
            self.width = 1;
        }
    }
}

impl Stage for Stateful {
    fn handle_batches(&mut self, _: Port, batches: Vec<Batch>, now: Now) -> Result<()> {
        let context = &self.context;
        for batch in batches {
            let shard = self.shards.entry(batch.shard);
            let shard = shard.or_insert_with(|| {
                StatefulShard::new(
                    context.watermarks.input,
                    context.synchronized,
                    &context.format,
                    &self.store,
                )
            });
            self.dropped += shard.receive(batch, context, now)? as u64;
        }
        Ok(())
    }

    fn handle_watermark(&mut self, _: Port, watermark: EventTime, _: Now) -> Result<()> {
        self.context.watermarks.advance_input(watermark);
        Ok(())
    }

    fn handle_outcome(&mut self, id: WorkId, outcome: Outcome, now: Now) -> Result<()> {
        let Context { spec, format, .. } = &self.context;
        let mut result = outcome.into_bundle()?;
        let loan = self.running.remove(&id).unwrap_or_default();
        loan.families
            .into_iter()
            .for_each(|family| self.runs.count(family));
        let leased = loan.shards;
        let Shape::Pair(key, _) = &format.value else {
            return Err(Error::Malformed("a stateful step's input has no key"));
        };
        for id in &leased {
            if let Some(shard) = self.shards.get_mut(id) {
                shard.end_lease(*id, result.state.as_mut())?;
            }
        }
        for (family, chunk) in &result.timers {
            let mut reader = Reader::new(chunk);
            while !reader.is_empty() {
                let change = TimerChange::read(&mut reader, key, format.window)?;
                let owner = ShardId::of(change.key);
                let shard = self
                    .shards
                    .get_mut(&owner)
                    .filter(|_| leased.contains(&owner));
                let shard = shard.ok_or(Error::ForeignKey)?;
                if loan.firing.contains(owner) {
                    self.runs.rule_out();
                }
                self.dropped_timers += shard.change_timer(*family, change, spec, now)?;
            }
        }
        Ok(())
    }

    fn handle_abort(&mut self, id: WorkId, has_failed: bool) -> Result<()> {
        let loan = self.running.remove(&id).unwrap_or_default();
        if loan.has_run {
            self.runs.rule_out();
        }
        let leased = loan.shards;
        self.next_shard = leased.first().copied().unwrap_or(self.next_shard);
        let mut shards = self.shards.iter_mut().filter(|(id, _)| leased.contains(id));
        shards.try_for_each(|(_, shard)| shard.abort_lease(has_failed))
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Strict(seed) => self.choices = Some(Choices::new(seed, "sizes")),
            Signal::Synchronized(Port::Main, value) => self.context.synchronized = value,
            _ => {}
        }
    }

    fn save(&mut self) -> Result<Snapshot> {
        let shards = self.shards.iter_mut().map(|(id, shard)| shard.save(*id));
        Ok(Snapshot {
            watermarks: self.context.watermarks,
            dropped_elements: self.dropped,
            dropped_timers: self.dropped_timers,
            stateful: snapshot::Stateful {
                families: self.context.spec.family_names.clone(),
                shards: shards.collect::<Result<_>>()?,
            },
            ..Snapshot::default()
        })
    }

    fn restore(&mut self, from: Snapshot) -> Result<()> {
        self.context.watermarks = from.watermarks;
        let Context { spec, format, .. } = &self.context;
        (self.dropped, self.dropped_timers) = (from.dropped_elements, from.dropped_timers);
        let index = |saved| spec.family_names.iter().position(|name| name == saved);
        let families: Option<Vec<usize>> = from.stateful.families.iter().map(index).collect();
        let families = families.ok_or(Error::Snapshot("one of its timer families is gone"))?;
        for saved in from.stateful.shards {
            let id = saved.id;
            let shard = StatefulShard::restore(saved, &families, format, &self.store)?;
            self.shards.insert(id, shard);
        }
        Ok(())
    }

    fn poll_status(&mut self, now: Now) -> Result<Status> {
        let context = &self.context;
        let mut hold = context.watermarks.upstream();
        let (mut synchronized, mut timer_at, mut awaited_timer) =
            (context.synchronized, None, None);
        let (mut runnable_bytes, mut timer_hold) = (0, None);
        self.ready = ShardSet::default();
        for (id, shard) in &mut self.shards {
            if shard.settle(context, now)? {
                self.ready.insert(*id);
            }
            hold = shard.hold(hold);
            timer_hold = earlier(timer_hold, shard.timer_hold());
            synchronized = synchronized.min(shard.synchronized);
            awaited_timer = earlier(awaited_timer, shard.awaited_timer);
            let next_timer = shard.next_processing_timer();
            timer_at = earlier(timer_at, next_timer.filter(|at| *at > now.processing));
            runnable_bytes += shard.inbox_bytes();
        }
        Ok(Status {
            ready: !self.ready.is_empty(),
            runnable_bytes,
            timer_at,
            synchronized,
            awaited_timer,
            holding_timer: timer_hold.map(|(_, family)| family),
            dropped: self.dropped,
            dropped_timers: self.dropped_timers,
            ..self.context.watermarks.advance_output(hold)
        })
    }

    fn inventory(&self) -> Inventory {
        let total = |count: fn(&StatefulShard) -> usize| self.shards.values().map(count).sum();
        Inventory {
            waiting_windows: None,
            counts: vec![
                ("state cells", total(|shard| shard.state().len())),
                ("timers", total(StatefulShard::timer_count)),
            ],
        }
    }

    fn poll_work(&mut self, id: WorkId, _: Now) -> Result<Option<Work>> {
        self.set_width();
        let context = &self.context;
        let free = self.width.saturating_sub(self.running.len()).max(1);
        let share = match &mut self.choices {
            Some(choices) => choices.part_of(self.ready.len()),
            None => self.ready.len().div_ceil(free),
        };
        let mut bundle = Bundle {
            timers: vec![Vec::new(); context.spec.families.len()],
            ..Bundle::default()
        };
        let mut lease = StateLease::new(context.spec.state.clone());
        let (mut loan, mut bytes) = (Loan::default(), 0);
        for shard_id in std::mem::take(&mut self.ready).starting_at(self.next_shard) {
            let Some(shard) = self.shards.get_mut(&shard_id) else {
                continue;
            };
            let (origin, fires) = (shard.next_origin(), shard.has_timers_next());
            if loan.shards.is_empty() {
                bundle.origin = origin;
            } else if loan.shards.len() == share
                || bytes >= BUNDLE_BYTES
                || origin != bundle.origin
                // The timers that elements set must not be taken for the work of a run.
                || self.runs.allows_any() && fires == loan.firing.is_empty()
            {
                self.ready.insert(shard_id);
                continue;
            }
            let (room, choices) = (BUNDLE_BYTES - bytes, self.choices.as_mut());
            bytes += shard.start_lease(&mut bundle, room, choices, &mut self.runs, context)?;
            lease.add(shard_id, shard.state());
            loan.shards.push(shard_id);
            if fires {
                loan.firing.insert(shard_id);
            }
        }
        let Some(last) = loan.shards.last() else {
            return Ok(None);
        };
        self.next_shard = last.next();
        loan.families = (0..bundle.timers.len())
            .filter(|f| !bundle.timers[*f].is_empty())
            .collect();
        loan.has_run = std::mem::take(&mut self.runs.is_in_use);
        bundle.must_leave_timers = loan.has_run;
        self.running.insert(id, loan);
        bundle.state = Some(lease);
        Ok(Some(Work::Bundle(bundle)))
    }
}
