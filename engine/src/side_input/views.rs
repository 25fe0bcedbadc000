//! The contents of one side input, in a table. A bundle reads a copy, which later arrivals do not
//! change.
//!
//! Values are replaced a *set* at a time: those from one key of a grouping, or those of a window that
//! came from no grouping. A row's name starts with its kind, and each later part is behind a length.
//!
//! | Kind | Then | Holds |
//! | --- | --- | --- |
//! | `VALUES` | window, set, number | One batch |
//! | `BY_KEY` | window, key, set | The key's values, in a multimap |
//! | `SET` | set | A `Set` |
//! | `WINDOW` | window, as a worker may spell it | The window as it is on the wire |

use std::cmp::Ordering;
use std::sync::Arc;

use bytes::Bytes;

use super::{Panes, Refresh, SideInputSpec};
use crate::batch::Batch;
use crate::encoding::{Reader, Shape, write};
use crate::segment::{Extent, SegmentStore};
use crate::state::{PAGE_BYTES, Page, map_entry};
use crate::table::{Range, Table, Values, joined};
use crate::window::{Window, WindowCoder};
use crate::{Error, Result, snapshot};

const VALUES: u8 = 0;
const BY_KEY: u8 = 1;
const SET: u8 = 2;
const WINDOW: u8 = 3;

/// The most that is copied when the side input changes under a running bundle.
const COPIED_BYTES: usize = 32 << 10;

const NO_KEYS: Error = Error::Protocol("it looked up a key in a side input that has none");

#[derive(Debug, Clone, Copy)]
pub enum Query<'a> {
    Values,
    ValuesOf { key: &'a [u8] },
    Keys,
    Entries,
}

#[derive(Debug, Clone)]
pub struct SideInputViews {
    spec: Arc<SideInputSpec>,
    /// Changes with the contents, so that it can serve as a cache token.
    version: u64,
    rows: Table,
}

#[derive(Default)]
struct Set {
    /// Of the newest pane or timestamp that it has had.
    age: Option<[i64; 2]>,
    batches: i64,
    values: i64,
    /// How often it has been replaced. After the first time, nothing older is added.
    replacements: i64,
    /// Those that it has values in.
    windows: Vec<Vec<u8>>,
}

/// Some values, or none, for one window of a set.
struct Change<'a> {
    set: Vec<u8>,
    age: [i64; 2],
    /// Whether a later age replaces the set. Otherwise it is only ever added to.
    replaces: bool,
    window: Option<&'a Window>,
    values: Extent,
    count: usize,
}

fn name(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut name = vec![kind];
    parts
        .iter()
        .for_each(|part| write::length_prefixed(&mut name, part));
    name
}

/// Not behind a length, so that the sets of one key lie together.
fn set_row(set_name: &[u8]) -> Vec<u8> {
    [&[SET], set_name].concat()
}

fn wire(window: &Window) -> Vec<u8> {
    window.spellings().next().unwrap_or_default()
}

impl Set {
    fn read(bytes: &[u8]) -> Result<Self> {
        let (mut set, reader) = (Self::default(), &mut Reader::new(bytes));
        if !reader.is_empty() {
            set.age = Some([reader.varint()?, reader.varint()?]);
            (set.batches, set.values) = (reader.varint()?, reader.varint()?);
            set.replacements = reader.varint()?;
        }
        while !reader.is_empty() {
            set.windows.push(reader.length_prefixed()?.to_vec());
        }
        Ok(set)
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for number in self.age.unwrap_or_default().into_iter().chain([
            self.batches,
            self.values,
            self.replacements,
        ]) {
            write::varint(&mut out, number);
        }
        self.windows
            .iter()
            .for_each(|window| write::length_prefixed(&mut out, window));
        out
    }
}

impl SideInputViews {
    pub(crate) fn new(spec: SideInputSpec, store: &SegmentStore) -> Self {
        Self {
            spec: Arc::new(spec),
            version: 0,
            rows: Table::new(store),
        }
    }

    pub(crate) fn spec(&self) -> &SideInputSpec {
        &self.spec
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn save(&mut self) -> Result<Vec<snapshot::Run>> {
        if self.spec.piles_up() && self.rows.recent_bytes() > 0 {
            self.rows.spill()?;
        }
        self.rows.save()
    }

    pub(crate) fn restore(&mut self, version: u64, rows: Vec<snapshot::Run>) -> Result<()> {
        (self.version, self.rows) = (version, Table::restore(rows, self.rows.store())?);
        Ok(())
    }

    /// Makes one change of all the batches. It costs what they add and replace.
    pub(crate) fn publish(self: &mut Arc<Self>, mut batches: Vec<Batch>) -> Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        let is_being_read = Arc::strong_count(self) > 1;
        let views = Arc::make_mut(self);
        views.version += 1;
        // A key's panes come in order, except within one commit.
        if views.spec.rows_are_panes {
            batches.sort_by_key(|batch| batch.pane_index);
        }
        let is_alone = batches.iter().map(|batch| batch.count).sum::<usize>() == 1;
        batches
            .iter()
            .try_for_each(|batch| views.add(batch, is_alone))?;
        match views.rows.recent_bytes() > COPIED_BYTES {
            true if views.spec.piles_up() => views.rows.spill(),
            true if is_being_read => views.rows.flush(),
            _ => Ok(()),
        }
    }

    fn add(&mut self, batch: &Batch, is_alone: bool) -> Result<()> {
        let window = batch.window.as_ref();
        let ungrouped = name(0, &[&window.map(wire).unwrap_or_default()]);
        let whole = |set, age, replaces| Change {
            set,
            age,
            replaces,
            window,
            values: batch.extent.clone(),
            count: batch.count,
        };
        let pane_index = batch.pane_index.unwrap_or(0);
        if let Some(origin) = &batch.origin {
            self.remove_untraced(&ungrouped, batch)?;
            let set = self.set_of_key(origin.grouping, &origin.key, &origin.window)?;
            let age = [origin.commits as i64, origin.place as i64];
            return self.apply(whole(set, age, self.replaces(origin.is_late)));
        }
        if let Some(window) = window.filter(|_| self.spec.rows_are_panes) {
            return self.for_each_pair(&batch.extent, |views, key, _, row| {
                // They come in order, so each is newer than the last.
                views.version += 1;
                let set = views.set_of_key(0, key, window)?;
                views.apply(Change {
                    set,
                    age: [i64::MIN + views.version as i64, 0],
                    replaces: views.replaces(batch.is_late),
                    window: Some(window),
                    values: row,
                    count: 1,
                })
            });
        }
        // Without a rule, these were on their way when a job from before tracing was stopped.
        let rule = self.spec.ungrouped.unwrap_or(Refresh::LoneValue);
        let age = match rule {
            Refresh::ByTimestamp => [batch.earliest.millis(), 0],
            _ => [0, pane_index],
        };
        if rule != Refresh::Append && is_alone {
            let set = self.set(&ungrouped)?;
            let is_later =
                Some(age) > set.age || Some(age) == set.age && rule == Refresh::ByTimestamp;
            if is_later && self.is_lone_value_like(&ungrouped, &set, batch)? {
                self.empty(&ungrouped, set)?;
            }
        }
        self.apply(whole(ungrouped, age, rule == Refresh::ByTimestamp))
    }

    fn replaces(&self, is_late: bool) -> bool {
        match self.spec.panes {
            Panes::AddUp => false,
            Panes::LateOnesReplace => is_late,
            Panes::Replace | Panes::ReplaceAcrossWindows => true,
        }
    }

    /// Where panes accumulate, this also empties the sets of the key's windows that have merged into
    /// `window`.
    fn set_of_key(&mut self, grouping: usize, key: &[u8], window: &Window) -> Result<Vec<u8>> {
        let mut set = name(1, &[key]);
        write::varint(&mut set, grouping as i64);
        if let (Panes::Replace, Some((start, end))) = (self.spec.panes, window.bounds())
            && self.spec.windows_merge
        {
            let prefix = set_row(&set);
            let [first, last] = [start, end.saturating_add(1)].map(|millis| {
                let mut bound = prefix.clone();
                write::millis(&mut bound, millis);
                bound
            });
            let range = Range {
                prefix: &prefix,
                start: &first,
                end: Some(&last),
            };
            let rows: Vec<_> = self.rows.view().scan(range).collect::<Result<_>>()?;
            for (row, values) in rows {
                let other = WindowCoder::Interval.read(&mut Reader::new(&row[prefix.len()..]))?;
                if other != *window && other.bounds().is_some_and(|(from, _)| from >= start) {
                    self.empty(&row[1..], Set::read(&joined(&values)?)?)?;
                }
            }
        }
        if self.spec.panes != Panes::ReplaceAcrossWindows {
            window.encode(&mut set);
        }
        Ok(set)
    }

    /// A job that has been resumed or updated may have values from before their origins were
    /// traced. A discarding pane replaces them all, and any pane replaces a lone value.
    fn remove_untraced(&mut self, untraced: &[u8], batch: &Batch) -> Result<()> {
        let set = self.set(untraced)?;
        let is_replaced = set.batches > 0 && self.spec.panes == Panes::ReplaceAcrossWindows
            || self.is_lone_value_like(untraced, &set, batch)?;
        match self.spec.ungrouped.is_none() && is_replaced {
            true => self.empty(untraced, set),
            false => Ok(()),
        }
    }

    /// Whether the set and the batch have one value each, and not under different keys.
    fn is_lone_value_like(&self, set_name: &[u8], set: &Set, batch: &Batch) -> Result<bool> {
        let ([window], 1, 1) = (&set.windows[..], set.values, batch.count) else {
            return Ok(false);
        };
        let Shape::Pair(key, _) = &self.spec.format.value else {
            return Ok(true);
        };
        let row = name(VALUES, &[window, set_name, &0i64.to_be_bytes()]);
        let (old, new) = (joined(&self.rows.view().get(&row)?)?, batch.extent.read()?);
        Ok(key.read(&mut Reader::new(&old))? == key.read(&mut Reader::new(&new))?)
    }

    fn set(&self, set_name: &[u8]) -> Result<Set> {
        Set::read(&joined(&self.rows.view().get(&set_row(set_name))?)?)
    }

    fn apply(&mut self, change: Change<'_>) -> Result<()> {
        let mut set = self.set(&change.set)?;
        match Some(change.age).cmp(&set.age) {
            Ordering::Less if change.replaces || set.replacements > 0 => return Ok(()),
            Ordering::Greater if change.replaces => {
                let replacements = set.replacements + 1;
                self.empty(&change.set, std::mem::take(&mut set))?;
                set.replacements = replacements;
            }
            _ => {}
        }
        set.age = set.age.max(Some(change.age));
        if let Some(window) = change.window {
            let wire = wire(window);
            if !self.has_values(window)? {
                let mut spellings = window.spellings();
                spellings.try_for_each(|each| self.rows.put(name(WINDOW, &[&each]), &wire))?;
            }
            self.write(&wire, &change, set.batches)?;
            (set.batches, set.values) = (set.batches + 1, set.values + change.count as i64);
            if !set.windows.contains(&wire) {
                set.windows.push(wire);
            }
        }
        self.rows.put(set_row(&change.set), &set.encode())
    }

    fn write(&mut self, window: &[u8], change: &Change<'_>, number: i64) -> Result<()> {
        if !self.spec.is_multimap || !self.spec.only_grows() {
            let row = name(VALUES, &[window, &change.set, &number.to_be_bytes()]);
            self.rows.put_extent(row, &change.values)?;
        }
        if !self.spec.is_multimap {
            return Ok(());
        }
        let set = if self.spec.only_grows() {
            &[]
        } else {
            &change.set[..]
        };
        self.for_each_pair(&change.values, |views, key, value, _| {
            views.rows.append(name(BY_KEY, &[window, key, set]), value)
        })
    }

    fn empty(&mut self, set_name: &[u8], set: Set) -> Result<()> {
        for window in &set.windows {
            let prefix = name(VALUES, &[window, set_name]);
            let rows = self.rows.view().scan(Range::under(&prefix));
            for (row, values) in rows.collect::<Result<Vec<_>>>()? {
                if self.spec.is_multimap {
                    let bytes = joined(&values)?;
                    let mut reader = Reader::new(&bytes);
                    while !reader.is_empty() {
                        let (key, _) = self.read_pair(&mut reader)?;
                        self.rows.clear(name(BY_KEY, &[window, key, set_name]))?;
                    }
                }
                self.rows.clear(row.to_vec())?;
            }
        }
        self.rows.clear(set_row(set_name))
    }

    fn read_pair<'a>(&self, reader: &mut Reader<'a>) -> Result<(&'a [u8], &'a [u8])> {
        match &self.spec.format.value {
            Shape::Pair(key, value) => Ok((key.read(reader)?, value.read(reader)?)),
            _ => Err(NO_KEYS),
        }
    }

    /// `visit` gets each key, its value, and both together.
    fn for_each_pair(
        &mut self,
        pairs: &Extent,
        mut visit: impl FnMut(&mut Self, &[u8], &[u8], Extent) -> Result<()>,
    ) -> Result<()> {
        let bytes = pairs.read()?;
        let mut reader = Reader::new(&bytes);
        while !reader.is_empty() {
            let (start, (key, value)) = (reader.position(), self.read_pair(&mut reader)?);
            visit(self, key, value, pairs.slice(start..reader.position()))?;
        }
        Ok(())
    }

    /// Whether the window has ever had any.
    pub(crate) fn has_values(&self, window: &Window) -> Result<bool> {
        Ok(!self
            .rows
            .view()
            .get(&name(WINDOW, &[&wire(window)]))?
            .is_empty())
    }

    /// A window that has no values reads as empty.
    pub fn get(&self, window: &[u8], query: Query<'_>, token: &[u8]) -> Result<Page> {
        let view = self.rows.view();
        let on_the_wire;
        let window = match self.spec.format.window {
            WindowCoder::Custom => {
                on_the_wire = joined(&view.get(&name(WINDOW, &[window]))?)?;
                &on_the_wire
            }
            _ => window,
        };
        match (query, self.spec.is_multimap) {
            (Query::Values, false) => {
                let prefix = name(VALUES, &[window]);
                let show = |_, values: Values| joined(&values);
                Page::of_rows(self.rows.view(), Range::under(&prefix), token, show)
            }
            (Query::Values, true) => {
                Err(Error::Protocol("it read a multimap side input as a list"))
            }
            (_, false) => Err(NO_KEYS),
            (Query::ValuesOf { key }, _) if self.spec.only_grows() => Page::of_values(
                view.get(&name(BY_KEY, &[window, key, &[]]))?.into_iter(),
                token,
            ),
            (Query::ValuesOf { key }, _) => {
                let (prefix, mut values) = (name(BY_KEY, &[window, key]), Values::new());
                for row in self.rows.view().scan(Range::under(&prefix)) {
                    values.extend(row?.1);
                }
                Page::of_values(values.into_iter(), token)
            }
            (Query::Keys, _) => self.page_of_keys(window, token, |key, _| Ok(key)),
            (Query::Entries, _) => {
                self.page_of_keys(window, token, |key, values| match &self.spec.format.value {
                    Shape::Pair(_, shape) => map_entry(&key, &joined(&values)?, shape),
                    _ => Err(NO_KEYS),
                })
            }
        }
    }

    /// A key has a row for each set that it is in. The token is the name of the next key's first.
    fn page_of_keys(
        &self,
        window: &[u8],
        token: &[u8],
        show: impl Fn(Bytes, Values) -> Result<Bytes>,
    ) -> Result<Page> {
        let prefix = name(BY_KEY, &[window]);
        let range = Range {
            start: token.max(&prefix),
            ..Range::under(&prefix)
        };
        let (mut parts, mut size, mut open) = (Vec::new(), 0, None::<(Bytes, Values)>);
        for row in self.rows.view().scan(range) {
            let (row, values) = row?;
            let key = row.slice_ref(Reader::new(&row[prefix.len()..]).length_prefixed()?);
            if let Some((done, values)) = open.take_if(|(last, _)| *last != key) {
                parts.push(show(done, values)?);
                size += parts.last().map_or(0, Bytes::len);
                if size >= PAGE_BYTES {
                    return Ok(Page::new(&parts, row));
                }
            }
            open.get_or_insert((key, Values::new())).1.extend(values);
        }
        parts.extend(open.map(|(key, values)| show(key, values)).transpose()?);
        Ok(Page::new(&parts, Bytes::new()))
    }
}
