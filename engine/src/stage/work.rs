//! The effects that a stage asks for, and what comes back.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::batch::Origin;
use crate::large_group::LargeGroup;
use crate::output::OutputWriter;
use crate::segment::Extent;
use crate::side_input::SideInputViews;
use crate::state::StateLease;
use crate::time::EventTime;
use crate::{Error, Result};

/// Unique within a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkId(pub u64);

pub enum Work {
    /// For a worker.
    Bundle(Bundle),
    /// For the runner's own cores.
    Task(Box<dyn Task>),
}

/// Which of a stage's programs a bundle runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The user's steps. The output of every other purpose is an answer to the stage itself.
    #[default]
    Process,
    Truncate,
    MergeWindows,
    MapWindows {
        side_input: usize,
    },
}

#[derive(Debug, Default)]
pub struct Bundle {
    pub purpose: Purpose,
    pub input: Vec<Extent>,
    pub count: usize,
    /// Encoded timers to fire, by family. Missing entries are empty.
    pub timers: Vec<Vec<u8>>,
    pub state: Option<StateLease>,
    pub side_inputs: Vec<Arc<SideInputViews>>,
    pub large_groups: Vec<Arc<Vec<LargeGroup>>>,
    /// Whether part of the input may be taken back while it runs.
    pub may_split: bool,
    /// The pane that all of its input was made from, if a side input needs to know.
    pub origin: Option<Arc<Origin>>,
    /// The most times that any of its input has been in a bundle that failed.
    pub failures: u32,
    /// It must be thrown away if it sets or clears any timer, or fails.
    pub must_leave_timers: bool,
}

/// Work that the engine does itself. It owns all that it needs, so it can run on any thread.
pub trait Task: Any + Send {
    fn run(&mut self, output: &mut OutputWriter) -> Result<()>;

    /// Whether it is quicker to run than to hand to another thread.
    fn is_small(&self) -> bool;

    /// What it has to add to the job's metrics once it has run, by namespace and name.
    fn figures(&self) -> Vec<(&'static str, &'static str, Figure)> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    /// Adds to a counter.
    Count(u64),
    /// Sets a gauge.
    Level(u64),
}

pub enum Outcome {
    Bundle(BundleResult),
    /// The task itself, after it has run.
    Task(Box<dyn Task>),
}

impl Outcome {
    pub(super) fn into_task<T: Task>(self) -> Result<Box<T>> {
        let task = match self {
            Self::Task(task) => (task as Box<dyn Any>).downcast().ok(),
            Self::Bundle(_) => None,
        };
        task.ok_or(Error::Protocol(
            "something else came back in place of a task",
        ))
    }

    pub(super) fn into_bundle(self) -> Result<BundleResult> {
        match self {
            Self::Bundle(result) => Ok(result),
            Self::Task(_) => Err(Error::Protocol("a task came back in place of a bundle")),
        }
    }
}

#[derive(Debug, Default)]
pub struct BundleResult {
    pub residuals: Vec<Residual>,
    /// Chunks of timer changes, each with its family, in the order that they came.
    pub timers: Vec<(usize, Bytes)>,
    pub state: Option<StateLease>,
    /// The output, if the purpose was not to process.
    pub answer: Vec<Bytes>,
    pub elapsed: Duration,
    /// How many elements its steps have emitted, all together.
    pub emitted: u64,
}

/// What is left of an element that a splittable DoFn did not finish.
#[derive(Debug, Clone)]
pub struct Residual {
    pub element: Bytes,
    /// The DoFn's promise about what it will yet emit.
    pub watermark: EventTime,
    pub delay: Duration,
}

#[derive(Debug, Clone, Default)]
pub struct Split {
    /// The bundle will not start on the element at this index, or any after it.
    pub first_returned: usize,
    pub residuals: Vec<Residual>,
    /// If there are residuals: how many elements the bundle keeps whole, and what it keeps of the
    /// next. That is its input from now on, should it have to run again.
    pub kept_whole: usize,
    pub primaries: Vec<Bytes>,
}

/// A task that emits elements that are already encoded.
pub(super) struct Emit(pub Bytes);

impl Task for Emit {
    fn run(&mut self, output: &mut OutputWriter) -> Result<()> {
        output.write(0, &self.0[..])
    }

    fn is_small(&self) -> bool {
        true
    }
}
