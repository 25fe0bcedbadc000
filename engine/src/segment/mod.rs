//! Where elements live: immutable, reference-counted segments, and extents that point into them.
//!
//! A segment starts in memory, and the governor may move it to disk at any time. Whoever holds an
//! extent pins its whole segment, so a store is charged for whole segments.

mod file;
mod governor;
mod packer;
mod store;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use self::file::Stored;
pub use self::governor::{Governor, Usage};
pub(crate) use self::packer::Packer;
pub use self::store::{Charge, SegmentStore};
use crate::{Error, Result};

/// No gRPC message is larger, so nothing larger could be sent on to a worker.
pub const MAX_SEGMENT_BYTES: usize = i32::MAX as usize;

#[derive(Debug)]
struct Segment {
    /// Its place in the order of spilling.
    number: u64,
    length: usize,
    home: Mutex<Home>,
    store: SegmentStore,
}

#[derive(Debug, Clone)]
enum Home {
    /// With what the store is charged for it.
    Memory(Bytes, usize),
    Disk(Arc<Stored>),
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.store.forget(self);
    }
}

/// Nothing here is left half done by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A range of a segment. It is a handle: cloning it copies no elements.
#[derive(Debug, Clone)]
pub struct Extent {
    segment: Arc<Segment>,
    start: u32,
    length: u32,
}

impl Extent {
    pub fn len(&self) -> usize {
        self.length as usize
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The part at `range`, which counts from the start of this extent.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self {
            segment: self.segment.clone(),
            start: self.start + range.start as u32,
            length: range.len() as u32,
        }
    }

    /// A part of the segment at `place`, by numbers that were stored.
    pub fn within(segments: &[Self], place: usize, start: usize, length: usize) -> Result<Self> {
        let end = start.saturating_add(length);
        let segment = segments.get(place).filter(|segment| end <= segment.len());
        Ok(segment.ok_or(Error::DAMAGED)?.slice(start..end))
    }

    /// Moves its whole segment to disk.
    pub fn spill(&self) -> Result<()> {
        self.segment.store.spill_now(&self.segment)
    }

    /// Names its segment among those of one store.
    pub fn segment_number(&self) -> u64 {
        self.segment.number
    }

    pub fn whole_segment(&self) -> Self {
        Self {
            segment: self.segment.clone(),
            start: 0,
            length: self.segment.length as u32,
        }
    }

    /// Where it lies in its segment.
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len()
    }

    /// The bytes themselves. Callers keep the extent and let these go, or they could not spill.
    pub fn read(&self) -> Result<Bytes> {
        let stored = match &*lock(&self.segment.home) {
            Home::Memory(bytes, _) => return Ok(bytes.slice(self.range())),
            Home::Disk(stored) => stored.clone(),
        };
        let read = stored.read(self.range());
        read.map_err(|cause| self.segment.store.disk_error(&cause))
    }

    /// For a caller that would rather do without than wait for the disk.
    pub fn read_if_resident(&self) -> Option<Bytes> {
        match &*lock(&self.segment.home) {
            Home::Memory(bytes, _) => Some(bytes.slice(self.range())),
            Home::Disk(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn governor(budget: usize) -> Governor {
        Governor::new(budget, std::env::temp_dir())
    }

    #[test]
    fn a_slice_is_charged_for_its_whole_segment_until_it_is_dropped() {
        let store = SegmentStore::default();
        let slice = store.seal(vec![7; 1000]).unwrap().slice(10..12);
        assert_eq!(slice.read().unwrap(), [7, 7][..]);
        assert_eq!(store.usage().resident, 1000);
        drop(slice);
        assert_eq!(store.usage(), Usage::default());
    }

    #[test]
    fn the_oldest_segments_spill_and_any_range_of_them_reads_back() {
        let governor = governor(100_000);
        let store = governor.store();
        let content = |seed: usize| (0..30_000).map(move |n| (n * seed % 251) as u8);
        let extents = (1..10).map(|seed| store.seal(content(seed).collect()).unwrap());
        let extents: Vec<Extent> = extents.collect();
        assert!(governor.usage().resident <= 100_000);
        assert!(extents[0].read_if_resident().is_none() && extents[8].read_if_resident().is_some());
        for (extent, seed) in extents.iter().zip(1..) {
            for range in [0..30_000, 0..0, 8191..8193, 29_999..30_000, 30_000..30_000] {
                let expected: Vec<u8> = content(seed).take(range.end).skip(range.start).collect();
                assert_eq!(extent.slice(range).read().unwrap(), expected);
            }
        }
        drop(extents);
        assert_eq!(governor.usage(), Usage::default());
    }

    #[test]
    fn the_job_with_the_most_in_memory_makes_room_for_another() {
        let governor = governor(100_000);
        let (large, small) = (governor.store(), governor.store());
        let _held: Vec<_> = (0..7).map(|_| large.seal(vec![0; 10_000])).collect();
        let _more: Vec<_> = (0..2).map(|_| small.seal(vec![0; 10_000])).collect();
        assert!(large.usage().spilled > 0);
        assert_eq!(small.usage().spilled, 0);
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_named() {
        let store = Governor::new(10, "/no/such/folder".into()).store();
        let error = store.seal(vec![0; 100]).unwrap_err();
        assert!(matches!(&error, Error::Disk { folder, .. } if folder == "/no/such/folder"));
    }
}
