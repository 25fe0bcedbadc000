//! An immutable, sorted part of a table, in blocks. Only each block's first name stays in memory.
//!
//! A row is its name behind a length, a byte that says whether it replaces, and then its values,
//! each behind a tag: one more than its length, or minus one more than its place among the large
//! values. A zero ends the row. Large values are kept apart, so that merging does not copy them.
//!
//! A saved index is the first names, the blocks and the large values, each list behind its count;
//! then the filter behind a length, and the number of rows. An extent there is three varints: the
//! place of its segment, its start and its length.

use std::sync::OnceLock;

use bytes::Bytes;
use indexmap::IndexMap;

use super::filter::Filter;
use super::merge::Changes;
use super::{Change, Value};
use crate::encoding::{Reader, write};
use crate::segment::{Charge, Extent, Packer, SegmentStore};
use crate::{Error, Result};

const BLOCK_BYTES: usize = 4 << 10;

/// A handle takes under a hundredth of this.
pub const LARGE_VALUE_BYTES: usize = 2 << 10;

/// Values are joined up to this size, which is half a page of state.
const JOINED_VALUE_BYTES: usize = 1 << 20;

/// One sorted run of a table. Its index is in a segment, and names the others by their places.
#[derive(Debug, Clone)]
pub struct SavedRun {
    pub index: Extent,
    pub segments: Vec<Extent>,
}

#[derive(Debug)]
pub struct Run {
    first_names: Vec<Vec<u8>>,
    blocks: Vec<Extent>,
    large: Vec<Extent>,
    filter: Filter,
    rows: usize,
    size: usize,
    charge: Charge,
    /// All of the above in a segment, and the segments that it names. So a snapshot of a run that
    /// has been saved before is only a few handles.
    saved: OnceLock<SavedRun>,
}

impl Run {
    /// There are no more than `most` rows.
    pub fn write(
        most: usize,
        rows: impl Iterator<Item = Result<(Bytes, Change)>>,
        store: &SegmentStore,
    ) -> Result<Self> {
        let (mut blocks, mut large) = (Packer::new(store), Packer::new(store));
        let mut first_names: Vec<Vec<u8>> = Vec::new();
        let (mut filter, mut count) = (Filter::for_at_most(most), 0);
        for row in rows {
            let (name, change) = row?;
            if blocks.open_bytes() == 0 {
                first_names.push(name[..].into());
            }
            filter.insert(&name);
            count += 1;
            write::length_prefixed(blocks.buffer(), &name);
            blocks.buffer().push(change.replaces.into());
            write_values(&change.values, blocks.buffer(), &mut large)?;
            if blocks.open_bytes() >= BLOCK_BYTES {
                blocks.cut()?;
            }
        }
        let parts = (blocks.finish()?, large.finish()?);
        Ok(Self::new(first_names, parts, filter, count, store))
    }

    fn new(
        first_names: Vec<Vec<u8>>,
        (blocks, large): (Vec<Extent>, Vec<Extent>),
        filter: Filter,
        rows: usize,
        store: &SegmentStore,
    ) -> Self {
        let names: usize = first_names.iter().map(|name| name.len() + 32).sum();
        let mut charge = store.charge();
        charge.set(names + filter.bytes() + (blocks.len() + large.len()) * size_of::<Extent>());
        Self {
            size: blocks.iter().map(Extent::len).sum(),
            first_names,
            blocks,
            large,
            filter,
            rows,
            charge,
            saved: OnceLock::new(),
        }
    }

    pub fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.blocks.iter().chain(&self.large)
    }

    pub fn save(&self) -> Result<SavedRun> {
        if let Some(saved) = self.saved.get() {
            return Ok(saved.clone());
        }
        let (mut index, mut segments) = (Vec::new(), IndexMap::new());
        write::varint(&mut index, self.first_names.len() as i64);
        for name in &self.first_names {
            write::length_prefixed(&mut index, name);
        }
        for extents in [&self.blocks, &self.large] {
            write::varint(&mut index, extents.len() as i64);
            for extent in extents {
                let place = segments.insert_full(extent.segment_number(), extent.whole_segment());
                for number in [place.0, extent.range().start, extent.len()] {
                    write::varint(&mut index, number as i64);
                }
            }
        }
        write::length_prefixed(&mut index, &self.filter.encode());
        write::varint(&mut index, self.rows as i64);
        let saved = SavedRun {
            index: self.charge.store().seal(index)?,
            segments: segments.into_values().collect(),
        };
        Ok(self.saved.get_or_init(|| saved).clone())
    }

    pub fn restore(saved: SavedRun, store: &SegmentStore) -> Result<Self> {
        let bytes = saved.index.read()?;
        let index = &mut Reader::new(&bytes);
        let names = (0..index.varint()?).map(|_| Ok(index.length_prefixed()?.to_vec()));
        let names: Vec<_> = names.collect::<Result<_>>()?;
        let mut extents = || -> Result<Vec<Extent>> {
            let (count, mut number) = (index.varint()?, || Ok(index.varint()? as usize));
            let extent = |_| Extent::within(&saved.segments, number()?, number()?, number()?);
            (0..count).map(extent).collect()
        };
        let parts = (extents()?, extents()?);
        if names.len() != parts.0.len() {
            return Err(Error::DAMAGED);
        }
        let filter = Filter::decode(index.length_prefixed()?)?;
        Ok(Self {
            saved: saved.into(),
            ..Self::new(names, parts, filter, index.varint()? as usize, store)
        })
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    /// What merging it costs.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<Change>> {
        if !self.filter.may_contain(name) {
            return Ok(None);
        }
        let row = self.scan(name).next().transpose()?;
        Ok(row
            .filter(|(found, _)| found == name)
            .map(|(_, change)| change))
    }

    /// The rows from `start` on.
    pub fn scan<'a>(&'a self, start: &'a [u8]) -> Changes<'a> {
        let after = self.first_names.partition_point(|first| **first <= *start);
        let mut blocks = self.blocks[after.saturating_sub(1)..].iter();
        let mut rest = Bytes::new();
        let mut next = move || loop {
            if let Some(row) = self.next_in_block(&mut rest, start)? {
                return Ok(Some(row));
            }
            match blocks.next() {
                Some(block) => rest = block.read()?,
                None => return Ok(None),
            }
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }

    /// Takes rows from the front of `block` until it has taken one that is not before `start`.
    fn next_in_block(&self, block: &mut Bytes, start: &[u8]) -> Result<Option<(Bytes, Change)>> {
        let mut reader = Reader::new(block);
        while !reader.is_empty() {
            let name = reader.length_prefixed()?;
            let mut change = Change {
                replaces: reader.byte()? != 0,
                ..Change::default()
            };
            let is_wanted = name >= start;
            while let tag = reader.varint()?
                && tag != 0
            {
                if tag > 0 {
                    let value = reader.take(tag as usize - 1)?;
                    let value = is_wanted.then(|| Value::Inline(block.slice_ref(value)));
                    change.values.extend(value);
                } else if is_wanted {
                    let large = self.large.get(!tag as usize).cloned();
                    let large = large.ok_or(Error::Malformed("a spilled row is damaged"))?;
                    change.values.push(Value::Stored(large));
                }
            }
            if is_wanted {
                let name = block.slice_ref(name);
                *block = block.slice(reader.position()..);
                return Ok(Some((name, change)));
            }
        }
        Ok(None)
    }
}

fn write_values(values: &[Value], out: &mut Vec<u8>, large: &mut Packer) -> Result<()> {
    let is_inline = |value: &Value| matches!(value, Value::Inline(_));
    for neighbours in values.chunk_by(|a, b| is_inline(a) && is_inline(b)) {
        let inline = neighbours.iter().filter_map(|value| match value {
            Value::Inline(bytes) => Some(bytes),
            Value::Stored(_) => None,
        });
        let (size, first) = (inline.clone().map(Bytes::len).sum::<usize>(), large.count());
        if let [Value::Stored(extent)] = neighbours {
            large.adopt(extent.clone())?;
        } else if size < LARGE_VALUE_BYTES {
            write::varint(out, size as i64 + 1);
            inline.for_each(|bytes| out.extend_from_slice(bytes));
        } else {
            for bytes in inline {
                large.buffer().extend_from_slice(bytes);
                if large.open_bytes() >= JOINED_VALUE_BYTES {
                    large.cut()?;
                }
            }
            large.cut()?;
        }
        (first..large.count()).for_each(|place| write::varint(out, !(place as i64)));
    }
    out.push(0);
    Ok(())
}
