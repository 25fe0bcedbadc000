//! Stands before a stage that needs stable input. While checkpoints are on, it lets input through
//! only once that is in one, so that a restart gives the stage the same elements again.

use std::collections::VecDeque;

use super::{Inventory, Outcome, Port, Signal, Split, Stage, Status, Work, WorkId};
use crate::Result;
use crate::batch::Batch;
use crate::hold::Reason;
use crate::snapshot::{Snapshot, UnstableInput};
use crate::time::{EventTime, Now};

pub struct StableInputGate {
    stage: Box<dyn Stage>,
    is_checkpointed: bool,
    held: VecDeque<UnstableInput>,
    /// How many of them the last snapshot has, and how many are in one that is on disk.
    saved: usize,
    stable: usize,
}

impl StableInputGate {
    pub fn new(stage: Box<dyn Stage>) -> Self {
        Self {
            stage,
            is_checkpointed: false,
            held: VecDeque::new(),
            saved: 0,
            stable: 0,
        }
    }
}

impl Stage for StableInputGate {
    fn handle_batches(&mut self, port: Port, batches: Vec<Batch>, now: Now) -> Result<()> {
        if port != Port::Main || !self.is_checkpointed && self.held.is_empty() {
            return self.stage.handle_batches(port, batches, now);
        }
        let watermark = None;
        self.held.push_back(UnstableInput { batches, watermark });
        Ok(())
    }

    fn handle_watermark(&mut self, port: Port, watermark: EventTime, now: Now) -> Result<()> {
        let Some(last) = self.held.back_mut().filter(|_| port == Port::Main) else {
            return self.stage.handle_watermark(port, watermark, now);
        };
        last.watermark = Some(watermark).max(last.watermark);
        Ok(())
    }

    fn handle_outcome(&mut self, id: WorkId, outcome: Outcome, now: Now) -> Result<()> {
        self.stage.handle_outcome(id, outcome, now)
    }

    fn handle_split(&mut self, id: WorkId, split: Split, now: Now) -> Result<()> {
        self.stage.handle_split(id, split, now)
    }

    fn handle_abort(&mut self, id: WorkId, has_failed: bool) -> Result<()> {
        self.stage.handle_abort(id, has_failed)
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Checkpointing => self.is_checkpointed = true,
            Signal::Durable => self.stable = self.stable.max(std::mem::take(&mut self.saved)),
            _ => self.stage.handle_signal(signal),
        }
    }

    fn save(&mut self) -> Result<Snapshot> {
        self.saved = self.held.len();
        Ok(Snapshot {
            unstable_input: self.held.clone().into(),
            ..self.stage.save()?
        })
    }

    fn restore(&mut self, mut from: Snapshot) -> Result<()> {
        self.held = std::mem::take(&mut from.unstable_input).into();
        self.stable = self.held.len();
        self.stage.restore(from)
    }

    fn poll_status(&mut self, now: Now) -> Result<Status> {
        let released = match self.is_checkpointed {
            true => std::mem::take(&mut self.stable),
            false => self.held.len(),
        };
        for UnstableInput { batches, watermark } in self.held.drain(..released) {
            self.stage.handle_batches(Port::Main, batches, now)?;
            if let Some(watermark) = watermark {
                self.stage.handle_watermark(Port::Main, watermark, now)?;
            }
        }
        let mut status = self.stage.poll_status(now)?;
        status.wants_checkpoint = !self.held.is_empty();
        if status.wants_checkpoint && status.hold.reason == Reason::Upstream {
            status.hold.reason = Reason::Checkpoint;
        }
        Ok(status)
    }

    fn poll_work(&mut self, id: WorkId, now: Now) -> Result<Option<Work>> {
        self.stage.poll_work(id, now)
    }

    fn inventory(&self) -> Inventory {
        self.stage.inventory()
    }
}
