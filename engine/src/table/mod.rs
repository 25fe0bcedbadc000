//! An ordered map that can be larger than memory. User state, timers, side inputs' indexes and
//! Watch's hashes are each kept in one.
//!
//! It is a plain tree until the governor wants the memory. Then the tree becomes a sorted run in
//! segments, and runs of like size merge, so a lookup tries a logarithmic number of them.

mod filter;
mod merge;
mod run;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use self::merge::{Changes, merge};
pub use self::run::SavedRun;
use self::run::{LARGE_VALUE_BYTES, Run};
use crate::Result;
use crate::segment::{Charge, Extent, SegmentStore};

/// What the tree and the allocator take for a row, and for a value, beside their bytes.
const ROW_OVERHEAD: usize = 128;
const VALUE_OVERHEAD: usize = 48;

/// A row is a list of these. Neighbours may be joined, but none is ever cut.
#[derive(Debug, Clone)]
pub enum Value {
    Inline(Bytes),
    Stored(Extent),
}

pub type Values = SmallVec<[Value; 1]>;

impl Value {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Stored(extent) => extent.len(),
        }
    }

    pub fn read(&self) -> Result<Bytes> {
        match self {
            Self::Inline(bytes) => Ok(bytes.clone()),
            Self::Stored(extent) => extent.read(),
        }
    }

    fn weight(&self) -> usize {
        match self {
            Self::Inline(bytes) => VALUE_OVERHEAD + bytes.len(),
            Self::Stored(_) => VALUE_OVERHEAD,
        }
    }
}

/// All of a row's bytes.
pub fn joined(values: &[Value]) -> Result<Bytes> {
    match values {
        [only] => only.read(),
        _ => {
            let parts: Result<Vec<Bytes>> = values.iter().map(Value::read).collect();
            Ok(parts?.concat().into())
        }
    }
}

/// What one layer has done to a row.
#[derive(Debug, Clone, Default)]
struct Change {
    /// What older layers hold does not count.
    replaces: bool,
    values: Values,
}

impl Change {
    fn then(&mut self, newer: Self) {
        match newer.replaces {
            true => *self = newer,
            false => self.values.extend(newer.values),
        }
    }

    fn weight(&self) -> usize {
        self.values.iter().map(Value::weight).sum()
    }
}

#[derive(Debug, Clone)]
pub struct Table {
    recent: BTreeMap<Bytes, Change>,
    recent_bytes: usize,
    /// Oldest first, and each over twice the size of the next.
    runs: Vec<Arc<Run>>,
    charge: Charge,
    /// It lies over another table, so it must remember what it has cleared.
    is_overlay: bool,
}

impl Table {
    pub fn new(store: &SegmentStore) -> Self {
        Self {
            recent: BTreeMap::new(),
            recent_bytes: 0,
            runs: Vec::new(),
            charge: store.charge(),
            is_overlay: false,
        }
    }

    /// For changes that may later be committed to this table.
    pub fn overlay(&self) -> Self {
        Self {
            is_overlay: true,
            ..Self::new(self.charge.store())
        }
    }

    /// A row that has changed since it was spilled may count more than once.
    pub fn len(&self) -> usize {
        self.recent.len() + self.runs.iter().map(|run| run.len()).sum::<usize>()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn store(&self) -> &SegmentStore {
        self.charge.store()
    }

    pub fn recent_bytes(&self) -> usize {
        self.recent_bytes
    }

    pub fn view(&self) -> View<'_> {
        View(SmallVec::from_slice(&[self]))
    }

    /// This overlay, as it looks over `base`.
    pub fn view_over<'a>(&'a self, base: &'a Self) -> View<'a> {
        View(SmallVec::from_slice(&[self, base]))
    }

    /// Copies the value, which would otherwise pin a larger buffer.
    pub fn append(&mut self, name: impl Into<Bytes>, value: &[u8]) -> Result<()> {
        self.write(name.into(), false, Some(value))
    }

    pub fn put(&mut self, name: impl Into<Bytes>, value: &[u8]) -> Result<()> {
        self.write(name.into(), true, Some(value))
    }

    /// Like `put`, but that a large value is not copied.
    pub fn put_extent(&mut self, name: impl Into<Bytes>, value: &Extent) -> Result<()> {
        if value.len() < LARGE_VALUE_BYTES {
            return self.put(name, &value.read()?);
        }
        let (replaces, values) = (true, [Value::Stored(value.clone())].into());
        self.change(name.into(), Change { replaces, values });
        self.settle()
    }

    pub fn clear(&mut self, name: impl Into<Bytes>) -> Result<()> {
        self.write(name.into(), true, None)
    }

    fn write(&mut self, name: Bytes, replaces: bool, value: Option<&[u8]>) -> Result<()> {
        let value = value.map(|value| Value::Inline(Bytes::copy_from_slice(value)));
        let values = value.into_iter().collect();
        self.change(name, Change { replaces, values });
        self.settle()
    }

    fn change(&mut self, name: Bytes, change: Change) {
        let forgets = change.values.is_empty() && !self.is_overlay && self.runs.is_empty();
        let row_weight = ROW_OVERHEAD + name.len();
        self.recent_bytes += change.weight();
        match self.recent.entry(name) {
            Entry::Vacant(_) if forgets => {}
            Entry::Vacant(place) => {
                self.recent_bytes += row_weight;
                place.insert(change);
            }
            Entry::Occupied(row) if forgets => {
                self.recent_bytes -= row_weight + row.remove().weight()
            }
            Entry::Occupied(mut row) => {
                if change.replaces {
                    self.recent_bytes -= row.get().weight();
                }
                row.get_mut().then(change);
            }
        }
    }

    /// Clears the rows that `View::scan` would give, a few at a time. `base` is what an overlay
    /// lies over.
    pub fn clear_range(&mut self, base: Option<&Self>, range: Range<'_>) -> Result<()> {
        const AT_A_TIME: usize = 4096;
        let mut start = Bytes::copy_from_slice(range.start);
        loop {
            let names: Vec<Bytes> = {
                let view = base.map_or_else(|| self.view(), |base| self.view_over(base));
                let rows = view
                    .scan(Range {
                        start: &start,
                        ..range
                    })
                    .take(AT_A_TIME);
                rows.map(|row| Ok(row?.0)).collect::<Result<_>>()?
            };
            names.iter().try_for_each(|name| self.clear(name.clone()))?;
            match names.get(AT_A_TIME - 1) {
                Some(last) => start = last.clone(),
                None => return Ok(()),
            }
        }
    }

    /// Not for an overlay.
    pub fn clear_all(&mut self) {
        *self = Self::new(self.charge.store());
    }

    pub fn commit(&mut self, mut overlay: Self) -> Result<()> {
        if !overlay.runs.is_empty() {
            self.flush()?;
        }
        for run in std::mem::take(&mut overlay.runs) {
            self.add_run(run)?;
        }
        overlay.charge.set(0);
        for (name, change) in overlay.recent {
            self.change(name, change);
        }
        self.settle()
    }

    fn settle(&mut self) -> Result<()> {
        self.charge.set(self.recent_bytes);
        match self.charge.should_shed() {
            true => self.flush(),
            false => Ok(()),
        }
    }

    /// Moves the tree into segments, where it takes far less room and can spill.
    pub fn flush(&mut self) -> Result<()> {
        let recent = std::mem::take(&mut self.recent);
        self.recent_bytes = 0;
        self.charge.set(0);
        if recent.is_empty() {
            return Ok(());
        }
        let run = Run::write(
            recent.len(),
            recent.into_iter().map(Ok),
            self.charge.store(),
        )?;
        self.add_run(Arc::new(run))
    }

    /// Moves the tree to disk, whatever the budget.
    pub fn spill(&mut self) -> Result<()> {
        self.flush()?;
        let mut extents = self.runs.last().into_iter().flat_map(|run| run.extents());
        extents.try_for_each(Extent::spill)
    }

    /// What has changed since the last snapshot becomes a run, and older runs are only named.
    pub(crate) fn save(&mut self) -> Result<Vec<SavedRun>> {
        self.flush()?;
        self.runs.iter().map(|run| run.save()).collect()
    }

    pub(crate) fn restore(runs: Vec<SavedRun>, store: &SegmentStore) -> Result<Self> {
        let restore = |run| Run::restore(run, store).map(Arc::new);
        Ok(Self {
            runs: runs.into_iter().map(restore).collect::<Result<_>>()?,
            ..Self::new(store)
        })
    }

    fn add_run(&mut self, run: Arc<Run>) -> Result<()> {
        let mut size = run.size();
        let is_of_like_size = |older: &&Arc<Run>| {
            size += older.size();
            older.size() <= 2 * (size - older.size())
        };
        let first = self.runs.len() - self.runs.iter().rev().take_while(is_of_like_size).count();
        self.runs.push(run);
        match first + 1 < self.runs.len() {
            true => self.merge_runs_from(first, |_| true),
            false => Ok(()),
        }
    }

    /// Rewrites the whole table, without the rows that `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(&[u8]) -> bool) -> Result<()> {
        self.flush()?;
        self.merge_runs_from(0, keep)
    }

    fn merge_runs_from(&mut self, first: usize, keep: impl Fn(&[u8]) -> bool) -> Result<()> {
        let runs = self.runs.split_off(first);
        let is_bottom = first == 0 && !self.is_overlay;
        let rows = merge(runs.iter().rev().map(|run| run.scan(&[])).collect());
        let rows = rows.filter(|row| match row {
            Ok((name, change)) => keep(name) && !(is_bottom && change.values.is_empty()),
            Err(_) => true,
        });
        let most = runs.iter().map(|run| run.len()).sum();
        let merged = Run::write(most, rows, self.charge.store())?;
        self.runs
            .extend((merged.len() > 0).then(|| Arc::new(merged)));
        Ok(())
    }
}

/// The rows whose names start with `prefix`, from `start` on and before `end`.
#[derive(Clone, Copy)]
pub struct Range<'a> {
    pub prefix: &'a [u8],
    pub start: &'a [u8],
    pub end: Option<&'a [u8]>,
}

impl<'a> Range<'a> {
    pub fn under(prefix: &'a [u8]) -> Self {
        Self {
            prefix,
            start: prefix,
            end: None,
        }
    }
}

/// Tables read as one, the newest first.
pub struct View<'a>(SmallVec<[&'a Table; 2]>);

impl<'a> View<'a> {
    /// A row that does not exist has no values.
    pub fn get(&self, name: &[u8]) -> Result<Values> {
        let layers = self.0.iter().flat_map(|table| {
            let runs = table.runs.iter().rev().map(|run| run.get(name));
            [Ok(table.recent.get(name).cloned())]
                .into_iter()
                .chain(runs)
        });
        let mut found = Change::default();
        for older in layers {
            if let Some(older) = older? {
                let newer = std::mem::replace(&mut found, older);
                found.then(newer);
            }
            if found.replaces {
                break;
            }
        }
        Ok(found.values)
    }

    /// The rows that have values, in order.
    pub fn scan(
        &self,
        range: Range<'a>,
    ) -> impl Iterator<Item = Result<(Bytes, Values)>> + use<'a> {
        let mut layers: Vec<Changes<'a>> = Vec::new();
        for table in &self.0 {
            let from = (Bound::Included(range.start), Bound::Unbounded);
            let recent = table.recent.range::<[u8], _>(from);
            layers.push(Box::new(
                recent.map(|(name, change)| Ok((name.clone(), change.clone()))),
            ));
            layers.extend(table.runs.iter().rev().map(|run| run.scan(range.start)));
        }
        let is_inside = move |name: &[u8]| {
            name.starts_with(range.prefix) && range.end.is_none_or(|end| name < end)
        };
        merge(layers)
            .take_while(move |row| row.as_ref().map_or(true, |(name, _)| is_inside(name)))
            .map(|row| row.map(|(name, change)| (name, change.values)))
            .filter(|row| !row.as_ref().is_ok_and(|(_, values)| values.is_empty()))
    }
}
