//! A stage of steps that keep nothing between elements.

use super::backlog::{Backlog, Pace};
use super::{Outcome, Port, Signal, Split, Stage, Status, Watermarks, Work, WorkId};
use crate::Result;
use crate::batch::Batch;
use crate::encoding::ElementFormat;
use crate::snapshot::Snapshot;
use crate::time::{EventTime, Now};

pub struct Ordinary {
    watermarks: Watermarks,
    backlog: Backlog,
}

impl Ordinary {
    pub fn new(format: ElementFormat, pace: Pace, scripted: bool) -> Self {
        Self {
            watermarks: Watermarks::default(),
            backlog: Backlog::new(format, pace.cores, pace, !scripted),
        }
    }
}

impl Stage for Ordinary {
    fn handle_batches(&mut self, _: Port, batches: Vec<Batch>, _: Now) -> Result<()> {
        self.backlog.receive(batches, self.watermarks.input);
        Ok(())
    }

    fn handle_watermark(&mut self, _: Port, watermark: EventTime, _: Now) -> Result<()> {
        self.watermarks.advance_input(watermark);
        Ok(())
    }

    fn handle_outcome(&mut self, id: WorkId, outcome: Outcome, _: Now) -> Result<()> {
        self.backlog.finish(id, outcome.into_bundle()?.elapsed);
        Ok(())
    }

    fn handle_split(&mut self, id: WorkId, split: Split, _: Now) -> Result<()> {
        let returned = self.backlog.take_back(id, split.first_returned)?;
        self.backlog.put_back(returned);
        Ok(())
    }

    fn handle_abort(&mut self, id: WorkId, has_failed: bool) -> Result<()> {
        let input = self.backlog.abort(id, has_failed);
        self.backlog.put_back(input);
        Ok(())
    }

    fn handle_signal(&mut self, signal: Signal) {
        self.backlog.handle_signal(signal);
    }

    fn save(&mut self) -> Result<Snapshot> {
        Ok(Snapshot {
            watermarks: self.watermarks,
            backlog: self.backlog.save(),
            ..Snapshot::default()
        })
    }

    fn restore(&mut self, from: Snapshot) -> Result<()> {
        self.watermarks = from.watermarks;
        self.backlog.put_back(from.backlog);
        Ok(())
    }

    fn poll_status(&mut self, now: Now) -> Result<Status> {
        let hold = self.backlog.hold(self.watermarks.upstream());
        let status = self.watermarks.advance_output(hold);
        Ok(self.backlog.report(status, now.wall))
    }

    fn poll_work(&mut self, id: WorkId, now: Now) -> Result<Option<Work>> {
        Ok(self.backlog.start(id, now.wall)?.map(Work::Bundle))
    }
}
