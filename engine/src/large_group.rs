//! A group that is too large to go to a worker as one element. The element has a token in place
//! of the values, and the worker reads them a page at a time through the state API.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::encoding::{TOKEN_ONLY, write};
use crate::segment::{Extent, MAX_SEGMENT_BYTES, SegmentStore};
use crate::state::Page;
use crate::table::Value;

/// From here on a page at a time is as fast as one message, and takes far less memory.
const PAGED_BYTES: usize = 8 << 20;

/// What a gRPC message can hold, less room for the key and for the groups that share the message.
const MOST_INLINE_BYTES: usize = MAX_SEGMENT_BYTES - (128 << 20);

/// What the readers of a grouping's output can take.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LargeGroups {
    #[default]
    Inline,
    /// The stock Python worker's paged group has no `len` and no indexing, so it is a last resort:
    /// for a group that does not fit in the budget together with its copy in a message.
    PagedToFit,
    Paged,
    /// Every group is paged, as a cluster may do.
    AllPaged,
}

impl LargeGroups {
    /// The size from which a group is paged.
    pub(crate) fn paged_bytes(self, store: &SegmentStore) -> usize {
        match self {
            Self::Inline => usize::MAX,
            Self::PagedToFit => (store.budget() / 2).clamp(PAGED_BYTES, MOST_INLINE_BYTES),
            Self::Paged => PAGED_BYTES,
            Self::AllPaged => 0,
        }
    }
}

#[derive(Debug, Clone)]
pub struct LargeGroup {
    /// Those of one batch are in rising order.
    token: u64,
    /// Each ends between values.
    pages: Vec<Extent>,
}

/// Java caches pages by their token, so none is used twice.
static NEXT_TOKEN: AtomicU64 = AtomicU64::new(0);

impl LargeGroup {
    pub(crate) fn new(pages: Vec<Extent>) -> Self {
        let token = NEXT_TOKEN.fetch_add(1, Ordering::Relaxed);
        Self { token, pages }
    }

    /// One that an earlier server made.
    pub fn restored(token: u64, pages: Vec<Extent>) -> Self {
        NEXT_TOKEN.fetch_max(token.saturating_add(1), Ordering::Relaxed);
        Self { token, pages }
    }

    pub fn parts(&self) -> (u64, &[Extent]) {
        (self.token, &self.pages)
    }

    /// The one among a batch's groups that a worker asks for.
    pub fn find<'a>(groups: &'a [Self], token: &[u8]) -> Option<&'a Self> {
        let token = u64::from_be_bytes(token.try_into().ok()?);
        groups.get(groups.binary_search_by_key(&token, |g| g.token).ok()?)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&TOKEN_ONLY);
        write::length_prefixed(out, &self.token.to_be_bytes());
    }

    pub fn page(&self, continuation: &[u8]) -> Result<Page> {
        Page::of_values(self.pages.iter().cloned().map(Value::Stored), continuation)
    }
}
