//! The source that plays a script, one step each time that the job is quiet.
//!
//! It has one output. A TestStream with several is several of these, stepping together. The
//! script's moves of the clock belong to the job, and are pauses here.

use std::collections::VecDeque;

use bytes::Bytes;

use super::work::Emit;
use super::{AT_WORK, Outcome, Signal, Stage, Status, Watermarks, Work, WorkId};
use crate::Result;
use crate::hold::{Hold, Reason};
use crate::snapshot::{self, Snapshot};
use crate::time::{EventTime, Now};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ScriptStep {
    /// Whole windowed values.
    Elements(Bytes),
    Watermark(EventTime),
    Pause,
}

pub struct TestStream {
    watermarks: Watermarks,
    script: VecDeque<ScriptStep>,
    promised: EventTime,
    to_emit: Option<Bytes>,
    emitting: bool,
}

impl TestStream {
    pub fn new(script: &[ScriptStep]) -> Self {
        Self {
            watermarks: Watermarks::without_input(),
            script: script.iter().cloned().collect(),
            promised: EventTime::MIN,
            to_emit: None,
            emitting: false,
        }
    }
}

impl Stage for TestStream {
    fn handle_outcome(&mut self, _: WorkId, _: Outcome, _: Now) -> Result<()> {
        self.emitting = false;
        Ok(())
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Step => match self.script.pop_front() {
                Some(ScriptStep::Elements(elements)) => self.to_emit = Some(elements),
                Some(ScriptStep::Watermark(watermark)) => self.promised = watermark,
                Some(ScriptStep::Pause) => {}
                None => self.promised = EventTime::MAX,
            },
            Signal::Drain => {
                self.script.clear();
                self.promised = EventTime::MAX;
            }
            _ => {}
        }
    }

    fn save(&mut self) -> Result<Snapshot> {
        let snapshot = Snapshot {
            watermarks: self.watermarks,
            test_stream: snapshot::TestStream {
                promised: self.promised,
                steps_left: self.script.len(),
                to_emit: self.to_emit.as_deref().map(<[u8]>::to_vec),
            },
            ..Snapshot::default()
        };
        (!self.emitting).then_some(snapshot).ok_or(AT_WORK)
    }

    fn restore(&mut self, from: Snapshot) -> Result<()> {
        let saved = from.test_stream;
        (self.watermarks, self.promised) = (from.watermarks, saved.promised);
        self.script
            .drain(..self.script.len().saturating_sub(saved.steps_left));
        self.to_emit = saved.to_emit.map(Bytes::from);
        Ok(())
    }

    fn poll_status(&mut self, _: Now) -> Result<Status> {
        let busy = self.emitting || self.to_emit.is_some();
        let hold = Hold {
            time: if busy {
                self.watermarks.output
            } else {
                self.promised
            },
            reason: Reason::Source,
        };
        Ok(Status {
            ready: self.to_emit.is_some(),
            ..self.watermarks.advance_output(hold)
        })
    }

    fn poll_work(&mut self, _: WorkId, _: Now) -> Result<Option<Work>> {
        self.emitting |= self.to_emit.is_some();
        let elements = self.to_emit.take();
        Ok(elements.map(|elements| Work::Task(Box::new(Emit(elements)))))
    }
}
