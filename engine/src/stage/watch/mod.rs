//! Watch's deduplication. Each element is one round of polling one input, and goes on with only
//! the outputs that are new. Those also decide each input's watermark, so the poll step's runs
//! ahead and this stage holds it back. `docs/internals.md` has the format.
//!
//! Rounds must be seen in order, and Python makes them far more slowly than one core filters
//! them, so there is one task at a time.

mod memory;
mod round;
mod watermark;

use std::time::Duration;

use self::memory::Memory;
use self::round::Round;
use super::backlog::{Backlog, Pace};
use super::{AT_WORK, Figure, Inventory, Outcome, Port, Signal, Stage, Status, Task, Work, WorkId};
use crate::Result;
use crate::batch::Batch;
use crate::encoding::{ElementFormat, Reader, write};
use crate::hold::Reason;
use crate::output::OutputWriter;
use crate::segment::{Extent, SegmentStore};
use crate::snapshot::Snapshot;
use crate::time::{EventTime, Now};

const NAMESPACE: &str = "fresnel.watch";

/// What makes an output new.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchMode {
    /// Its hash has not been seen.
    Exact,
    /// It is later than all that earlier rounds emitted.
    StrictCursor,
    /// It is no more than this far behind what earlier rounds emitted, and its hash has not been seen.
    Cursor { lateness_micros: i64 },
}

pub struct Watch {
    backlog: Backlog,
    /// Absent while a task has it.
    memory: Option<Box<Memory>>,
    /// These two are the memory's, as of the last commit.
    counts: Vec<(&'static str, usize)>,
    hold: Option<EventTime>,
}

impl Watch {
    pub fn new(mode: WatchMode, format: ElementFormat, pace: Pace, store: &SegmentStore) -> Self {
        Self {
            backlog: Backlog::new(format, Pace { cores: 1, ..pace }, false),
            memory: Some(Box::new(Memory::new(mode, store))),
            counts: Vec::new(),
            hold: None,
        }
    }
}

impl Stage for Watch {
    fn handle_batches(&mut self, port: Port, batches: Vec<Batch>, now: Now) -> Result<()> {
        self.backlog.handle_batches(port, batches, now)
    }

    fn handle_watermark(&mut self, port: Port, watermark: EventTime, now: Now) -> Result<()> {
        self.backlog.handle_watermark(port, watermark, now)
    }

    fn handle_outcome(&mut self, id: WorkId, outcome: Outcome, _: Now) -> Result<()> {
        let Filter { memory, .. } = *outcome.into_task()?;
        self.counts = memory.counts();
        self.hold = memory.hold();
        self.memory = Some(memory);
        self.backlog.finish(id, Duration::ZERO);
        Ok(())
    }

    fn handle_signal(&mut self, signal: Signal) {
        self.backlog.handle_signal(signal);
    }

    fn save(&mut self) -> Result<Snapshot> {
        Ok(Snapshot {
            watch: self.memory.as_mut().ok_or(AT_WORK)?.save()?,
            ..self.backlog.save()?
        })
    }

    fn restore(&mut self, mut from: Snapshot) -> Result<()> {
        let memory = self.memory.as_mut().ok_or(AT_WORK)?;
        memory.restore(std::mem::take(&mut from.watch))?;
        self.counts = memory.counts();
        self.hold = memory.hold();
        self.backlog.restore(from)
    }

    fn poll_status(&mut self, now: Now) -> Result<Status> {
        let mut hold = self.backlog.hold();
        // A drain ends inputs without a last round, so they hold only while a round may yet come.
        if hold.time < EventTime::MAX {
            hold = hold.or_earlier(self.hold, Reason::Residual);
        }
        let status = self.backlog.report(hold, now.wall);
        Ok(Status {
            ready: status.ready && self.memory.is_some(),
            wake_at: None,
            ..status
        })
    }

    fn poll_work(&mut self, id: WorkId, now: Now) -> Result<Option<Work>> {
        let Some(memory) = self.memory.take() else {
            return Ok(None);
        };
        let bundle = self.backlog.start(id, now.wall)?.unwrap_or_default();
        Ok(Some(Work::Task(Box::new(Filter {
            format: self.backlog.format().clone(),
            input: bundle.input,
            memory,
            new: 0,
            duplicates: 0,
        }))))
    }

    fn inventory(&self) -> Inventory {
        Inventory {
            waiting_windows: None,
            counts: self.counts.clone(),
        }
    }
}

struct Filter {
    format: ElementFormat,
    input: Vec<Extent>,
    memory: Box<Memory>,
    new: u64,
    duplicates: u64,
}

impl Task for Filter {
    fn run(&mut self, output: &mut OutputWriter) -> Result<()> {
        let mut elements = Vec::new();
        for extent in &self.input {
            self.format.scan(&extent.read()?, |_, element| {
                let round = Round::read(Reader::new(element.value()).length_prefixed()?)?;
                let mut kept = round.head.to_vec();
                let watermark = self
                    .memory
                    .filter(element.key(), &round, |record, is_new| {
                        self.new += u64::from(is_new);
                        self.duplicates += u64::from(!is_new);
                        kept.extend_from_slice(if is_new { record.encoded } else { &[] });
                    })?;
                if let Some(micros) = watermark {
                    round.replace_estimate(&mut kept, micros);
                }
                if kept.len() > round.head.len() {
                    let before_value = element.encoded.len() - element.value().len();
                    elements.extend_from_slice(&element.encoded[..before_value]);
                    write::length_prefixed(&mut elements, &kept);
                }
                Ok(())
            })?;
        }
        output.write(0, elements)
    }

    /// Even a small round may set off a merge of all the hashes.
    fn is_small(&self) -> bool {
        false
    }

    fn figures(&self) -> Vec<(&'static str, &'static str, Figure)> {
        vec![
            (NAMESPACE, "new_outputs", Figure::Count(self.new)),
            (NAMESPACE, "duplicates", Figure::Count(self.duplicates)),
            (
                NAMESPACE,
                "state_bytes",
                Figure::Level(self.memory.bytes() as u64),
            ),
        ]
    }
}
