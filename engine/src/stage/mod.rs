//! The state machines behind stages. A new kind of stage is a new implementation of [`Stage`].
//!
//! Input is first in, first out: a watermark never overtakes the data that arrived before it.
//! Nothing that work does is visible until its outcome comes back as part of a commit.

mod backlog;
mod grouping;
mod impulse;
mod question;
mod side_input_gate;
mod source_width;
mod spec;
mod splittable;
mod stable_input_gate;
mod stateful;
mod test_stream;
mod watch;
mod work;

pub use crate::port::{Port, StageId};
pub use backlog::Pace;
pub use grouping::GroupingSpec;
pub use spec::{Kind, StageSpec};
pub use stateful::{StatefulSpec, TimeDomain};
pub use test_stream::ScriptStep;
pub use watch::WatchMode;
pub use work::{
    Bundle, BundleResult, Figure, Outcome, Purpose, Residual, Split, Task, Work, WorkId,
};

use crate::batch::Batch;
use crate::hold::Hold;
use crate::snapshot::{Snapshot, Watermarks};
use crate::time::{EventTime, Now, ProcessingTime, Synchronized};
use crate::{Error, Result};

/// Something that the job as a whole has decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Everything is quiet: a TestStream may play its next step.
    Step,
    /// Stop taking new input, and finish what is in hand.
    Drain,
    /// Synchronized processing time has moved on this input. It comes in order with the data.
    Synchronized(Port, Synchronized),
    /// The job takes checkpoints. This comes before any input.
    Checkpointing,
    /// The last snapshot is safe on disk.
    Durable,
    /// Cut bundles to odd sizes, by this seed. This comes before any input.
    Strict(u64),
}

/// All that others need to know of a stage. Cheap to make, copy and compare. The default is that of
/// a stage that has not been polled yet.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Status {
    pub input_watermark: EventTime,
    pub output_watermark: EventTime,
    /// The earliest hold, which says why the output watermark is not later.
    pub hold: Hold,
    /// `poll_work` would give something.
    pub ready: bool,
    /// Input that waits only for its turn. What waits for a watermark or a side input is left out.
    pub runnable_bytes: usize,
    /// When to poll again, on the wall clock.
    pub wake_at: Option<ProcessingTime>,
    /// When to poll again, on the processing clock.
    pub timer_at: Option<ProcessingTime>,
    /// The second output watermark: the input's, but no later than any work in hand.
    pub synchronized: Synchronized,
    /// A trigger or a side input waits for an input's synchronized processing time to cover this.
    pub awaits_synchronized: Option<Synchronized>,
    /// The family of a timer that keeps an expired window open.
    pub awaited_timer: Option<usize>,
    /// The family of the timer with the earliest hold.
    pub holding_timer: Option<usize>,
    /// Input waits for [`Signal::Durable`].
    pub wants_checkpoint: bool,
    /// Elements dropped so far because their window had expired or closed.
    pub dropped: u64,
    /// Some of those were accumulators, each counted as one element.
    pub may_have_dropped_more: bool,
    /// Timers dropped so far because they were set in an expired window, for a key with no state.
    pub dropped_timers: u64,
}

/// What a stage keeps, for people to look at.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inventory {
    /// How many windows wait for the watermark or a side input, and the first one's last instant.
    pub waiting_windows: Option<(usize, EventTime)>,
    pub counts: Vec<(&'static str, usize)>,
}

pub trait Stage: Send {
    fn handle_batches(&mut self, _port: Port, _batches: Vec<Batch>, _now: Now) -> Result<()> {
        Err(Error::Protocol("a source was sent input"))
    }

    /// `watermark` is the least over the stages that feed `port`.
    fn handle_watermark(&mut self, _port: Port, _watermark: EventTime, _now: Now) -> Result<()> {
        Ok(())
    }

    /// The work has committed, and its output is with the consumers.
    fn handle_outcome(&mut self, id: WorkId, outcome: Outcome, now: Now) -> Result<()>;

    /// A running bundle has given part of its input back.
    fn handle_split(&mut self, _id: WorkId, _split: Split, _now: Now) -> Result<()> {
        Err(Error::Protocol("it split a bundle that cannot be split"))
    }

    /// A bundle has failed, or has been thrown away. Its input goes back to the front, and counts
    /// the failure.
    fn handle_abort(&mut self, _id: WorkId, _has_failed: bool) -> Result<()> {
        Err(Error::Protocol("a bundle came back that was never sent"))
    }

    fn handle_signal(&mut self, _signal: Signal) {}

    /// All that it holds, with running bundles as waiting input. Only bundles of the user's
    /// own steps and side inputs may be running: a task has what it works on to itself.
    fn save(&mut self) -> Result<Snapshot>;

    /// Makes a new stage what the saved one was.
    fn restore(&mut self, from: Snapshot) -> Result<()>;

    /// Brings the stage up to `now`. Call it after any `handle_*` and before `poll_work`.
    fn poll_status(&mut self, now: Now) -> Result<Status>;

    /// The next piece of work, which will be known as `id`.
    fn poll_work(&mut self, id: WorkId, now: Now) -> Result<Option<Work>>;

    /// May cost a few milliseconds, however much the stage holds.
    fn inventory(&self) -> Inventory {
        Inventory::default()
    }
}

const AT_WORK: Error = Error::Snapshot("a task was running");

impl Watermarks {
    /// For a source, which has no input to wait for.
    fn without_input() -> Self {
        Self {
            input: EventTime::MAX,
            ..Self::default()
        }
    }

    fn advance_input(&mut self, watermark: EventTime) {
        self.input = self.input.max(watermark);
    }

    fn upstream(&self) -> Hold {
        Hold::upstream(self.input)
    }

    /// Moves the output up to `hold`, and returns the status of a stage with nothing to do.
    fn advance_output(&mut self, hold: Hold) -> Status {
        self.output = self.output.max(hold.time);
        Status {
            input_watermark: self.input,
            output_watermark: self.output,
            hold,
            ..Status::default()
        }
    }
}
