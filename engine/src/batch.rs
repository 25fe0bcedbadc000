//! A run of encoded elements on its way to a stage, with what was learned in scanning it.

use std::sync::Arc;

use crate::Result;
use crate::encoding::{ElementFormat, Reader};
use crate::large_group::LargeGroup;
use crate::segment::Extent;
use crate::shard::{ShardId, ShardSet};
use crate::time::{EventTime, Synchronized};
use crate::window::Window;

/// How a stage wants its input arranged. The task that receives a chunk does the arranging.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// As it came.
    Whole,
    /// One batch for each key shard. An element in several windows is still stored once.
    ByShard,
    /// One batch for each window.
    ByWindow,
    ByWindowAndShard,
    /// One batch for each window and pane, holding bare values: a side input.
    Values,
    /// The same, and for each timestamp.
    ValuesByTime,
}

/// The pane of a grouping that some elements were made from. A side input needs it to know which of
/// its rows a key's next pane replaces.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    /// Tells the groupings that feed one side input apart.
    pub grouping: usize,
    pub key: Vec<u8>,
    pub window: Window,
    /// With `place`, this puts the panes of a key in order: the job's commits when the firing began.
    pub commits: u64,
    pub place: usize,
    pub is_late: bool,
    /// It had no values, as an on-time pane may.
    pub is_empty: bool,
}

#[derive(Debug, Clone)]
pub struct Batch {
    pub extent: Extent,
    pub count: usize,
    /// No element is earlier.
    pub earliest: EventTime,
    /// No element has a window that ends earlier.
    pub first_window_end: EventTime,
    /// The shard of all of its keys, if the layout is by shard.
    pub shard: ShardId,
    /// The window of all of its elements, if the layout is by window.
    pub window: Option<Window>,
    /// The index of the pane, if these are side input values that a grouping emitted.
    pub pane_index: Option<i64>,
    /// Whether that pane was late.
    pub is_late: bool,
    /// Present on the way to a side input that needs it. Such a batch may be empty.
    pub origin: Option<Arc<Origin>>,
    /// Batches that share a shard here may hold successive panes of a key, and must keep their order.
    pub ordered_by: ShardSet,
    /// The values of the groups here that have a token in their place.
    pub large_groups: Option<Arc<Vec<LargeGroup>>>,
    /// The value under which it reached its stage, and at which it holds that stage's.
    pub synchronized: Synchronized,
    /// How many bundles have failed with these elements in them.
    pub failures: u32,
}

impl Batch {
    /// Of which nothing is known yet.
    pub fn new(extent: Extent) -> Self {
        Self {
            extent,
            count: 0,
            earliest: EventTime::MAX,
            first_window_end: EventTime::MAX,
            shard: ShardId::default(),
            window: None,
            pane_index: None,
            is_late: false,
            origin: None,
            ordered_by: ShardSet::default(),
            large_groups: None,
            synchronized: Synchronized::default(),
            failures: 0,
        }
    }

    /// Keeps the first `count` elements and returns the rest. Costs a scan of those kept.
    pub fn split_off(&mut self, count: usize, format: &ElementFormat) -> Result<Batch> {
        let bytes = self.extent.read()?;
        let mut reader = Reader::new(&bytes);
        for _ in 0..count {
            format.read(&mut reader)?;
        }
        let rest = Batch {
            extent: self.extent.slice(reader.position()..bytes.len()),
            count: self.count - count,
            ..self.clone()
        };
        self.extent = self.extent.slice(0..reader.position());
        self.count = count;
        Ok(rest)
    }
}
