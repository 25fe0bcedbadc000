//! Migrates a stage from format 1 to format 2.
//!
//! There a stage's key is a sentence, and its snapshot is bare varints, with byte strings behind their
//! lengths and lists behind their counts. Nothing says what each is, so the stage's plan is needed to
//! read them. What the snapshots point to in segments is the same in both formats.

use fresnel_engine::encoding::Reader;
use fresnel_engine::stage::{Kind, StageSpec};
use fresnel_engine::window::WindowCoder;
use fresnel_engine::{Error, Result};
use fresnel_planner::{Role, StageKey};

use crate::format_2::message::*;
use crate::format_2::{Segments, Stored};

/// Each level of a grouping's parts is 64 ways, and no more were ever made.
const DEEPEST_PART: usize = 6;

pub fn sentence(key: &StageKey) -> String {
    let role = match &key.role {
        Role::Impulse => "impulse",
        Role::TestStream => "test stream",
        Role::Splittable => "splittable",
        Role::Stateful => "stateful",
        Role::Grouping => "grouping",
        Role::Watch => "watch",
        Role::Reader { urn, tag: None } => &format!("output of {urn}"),
        Role::Reader {
            urn,
            tag: Some(tag),
        } => &format!("output {tag} of {urn}"),
    };
    let sides = key.side_readers.iter();
    let sides: String = sides
        .map(|step| format!(", with a side input of {step}"))
        .collect();
    format!("{} ({role}){sides}", key.step)
}

/// `segments` are the places in the checkpoint's list of those that the bytes name.
pub fn snapshot(bytes: &[u8], segments: &[u64], spec: &StageSpec) -> Result<Snapshot> {
    let (reader, mut out) = (Reader::new(bytes), Snapshot::default());
    let old = &mut Old { reader, segments };
    if spec.needs_stable_input {
        out.unstable_input = old.list(|old| {
            let (batches, watermark) = (old.list(Old::batch)?, old.optional(Old::signed)?);
            Ok(UnstableInput { batches, watermark })
        })?;
    }
    if !spec.side_inputs.is_empty() {
        out.side_input_gate = Some(old.side_input_gate(spec)?);
    }
    if !matches!(spec.kind, Kind::Impulse) {
        let (input, output) = (old.signed()?, old.signed()?);
        out.watermarks = Some(Watermarks { input, output });
    }
    match spec.kind {
        Kind::Impulse => out.has_sent_impulse = old.flag()?,
        Kind::TestStream(_) => {
            out.test_stream = Some(TestStream {
                promised: old.signed()?,
                steps_left: old.number()?,
                to_emit: old.optional(Old::bytes)?,
            });
        }
        Kind::Ordinary => out.backlog = old.list(Old::pending)?,
        Kind::Splittable { .. } => {
            (out.backlog, out.splittable) = (old.list(Old::pending)?, Some(old.splittable()?));
        }
        Kind::Stateful(_) => {
            out.dropped_elements = old.number()?;
            out.stateful = Some(Stateful {
                families: old
                    .list(|old| String::from_utf8(old.bytes()?).or(Err(Error::DAMAGED)))?,
                shards: old.list(Old::stateful_shard)?,
            });
        }
        Kind::Grouping(_) => {
            let _synchronized = old.signed()?;
            out.dropped_elements = old.number()?;
            let shards = old.list(|old| {
                let (id, settled) = (old.number()?, old.signed()?);
                Ok(Partition {
                    settled,
                    ..old.partition(id, 0)?
                })
            })?;
            out.grouping = Some(Grouping { shards });
        }
        Kind::Watch(_) => (out.backlog, out.watch) = (old.list(Old::pending)?, Some(old.watch()?)),
    }
    old.reader.is_empty().then_some(out).ok_or(Error::DAMAGED)
}

/// A struct's fields are worked out in the order that they are written here, which is the format.
struct Old<'a> {
    reader: Reader<'a>,
    segments: &'a [u64],
}

impl Old<'_> {
    fn signed(&mut self) -> Result<i64> {
        self.reader.varint()
    }

    fn number(&mut self) -> Result<u64> {
        Ok(self.signed()? as u64)
    }

    fn flag(&mut self) -> Result<bool> {
        Ok(self.signed()? != 0)
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        Ok(self.reader.length_prefixed()?.to_vec())
    }

    fn optional<T>(&mut self, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.flag()?.then(|| item(self)).transpose()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    /// A map from each key to a list, as one list of pairs.
    fn pairs<K: Clone, V, T>(
        &mut self,
        key: fn(&mut Self) -> Result<K>,
        value: fn(&mut Self) -> Result<V>,
        pair: impl Fn(K, V) -> T,
    ) -> Result<Vec<T>> {
        let lists = self
            .list(|old| Ok((key(old)?, old.list(value)?)))?
            .into_iter();
        let pairs = lists.flat_map(|(key, values)| std::iter::repeat(key).zip(values));
        Ok(pairs.map(|(key, value)| pair(key, value)).collect())
    }

    fn extent(&mut self) -> Result<Extent> {
        let place = self.number()? as usize;
        Ok(Extent {
            segment: *self.segments.get(place).ok_or(Error::DAMAGED)?,
            start: self.number()?,
            length: self.number()?,
        })
    }

    fn window(&mut self) -> Result<Window> {
        let (max_timestamp, kind) = (self.signed()?, self.number()?);
        Ok(Window {
            max_timestamp,
            start: (kind == 1).then(|| self.signed()).transpose()?,
            custom: (kind == 2).then(|| self.bytes()).transpose()?,
        })
    }

    fn batch(&mut self) -> Result<Batch> {
        let group = |old: &mut Self| {
            let (token, pages) = (old.number()?, old.list(Self::extent)?);
            Ok(LargeGroup { token, pages })
        };
        Ok(Batch {
            extent: Some(self.extent()?),
            count: self.number()?,
            earliest: self.signed()?,
            first_window_end: self.signed()?,
            shard: self.number()?,
            window: self.optional(Self::window)?,
            pane_index: self.optional(Self::signed)?,
            ordered_by: self.number()?,
            large_groups: self.optional(|old| old.list(group))?.unwrap_or_default(),
            ..Batch::default()
        })
    }

    fn pending(&mut self) -> Result<Pending> {
        let (batch, hold) = (Some(self.batch()?), self.signed()?);
        Ok(Pending { batch, hold })
    }

    /// Only a grouping's has an output watermark.
    fn arrival(&mut self, is_grouped: bool) -> Result<Arrival> {
        Ok(Arrival {
            batch: Some(self.batch()?),
            watermark: self.signed()?,
            output_watermark: if is_grouped { self.signed()? } else { i64::MIN },
            at: self.signed()?,
        })
    }

    fn table(&mut self) -> Result<Vec<Run>> {
        self.list(|old| {
            let (index, segments) = (Some(old.extent()?), old.list(Self::extent)?);
            Ok(Run { index, segments })
        })
    }

    fn side_input_gate(&mut self, spec: &StageSpec) -> Result<SideInputGate> {
        let sides = spec
            .side_inputs
            .iter()
            .map(|side| self.side_input(side.format.window));
        let (sides, watermark) = (sides.collect::<Result<_>>()?, self.signed()?);
        let (_passed_on, open) = (self.signed()?, self.list(Self::window)?);
        let waiting = self.list(|old| {
            let (_window, batches, hold) = (old.window()?, old.list(Self::batch)?, old.signed()?);
            Ok(batches
                .into_iter()
                .map(Some)
                .map(move |batch| Pending { batch, hold }))
        })?;
        Ok(SideInputGate {
            sides,
            watermark,
            open,
            waiting: waiting.into_iter().flatten().collect(),
        })
    }

    fn side_input(&mut self, coder: WindowCoder) -> Result<SideInput> {
        let side_input = SideInput {
            unmapped: self.list(Self::window)?,
            blocked: self.pairs(Self::window, Self::window, |side, main| BlockedWindow {
                main: Some(main),
                side: Some(side),
            })?,
            watermark: self.signed()?,
            version: self.number()?,
            published: self.list(|old| old.view(coder))?.concat(),
            ..SideInput::default()
        };
        let _aliases = self.list(|old| Ok((old.bytes()?, old.bytes()?)))?;
        Ok(side_input)
    }

    /// The values of one side window. The first batch has the count of them all.
    fn view(&mut self, coder: WindowCoder) -> Result<Vec<Batch>> {
        let window = coder.read(&mut Reader::new(&self.bytes()?))?;
        let window = window.store(&mut Segments::new());
        let (extents, mut count) = (self.list(Self::extent)?, self.number()?);
        let (pane_index, timestamp) = (self.optional(Self::signed)?, self.optional(Self::signed)?);
        let _version = self.number()?;
        let batch = |extent| Batch {
            extent: Some(extent),
            count: std::mem::take(&mut count),
            earliest: timestamp.unwrap_or(i64::MIN),
            window: Option::clone(&window),
            pane_index,
            ..Batch::default()
        };
        Ok(extents.into_iter().map(batch).collect())
    }

    fn splittable(&mut self) -> Result<Splittable> {
        let resting = self.pairs(Self::signed, Self::pending, |until, residual| Resting {
            until,
            residual: Some(residual),
        })?;
        let to_truncate = self.optional(|old| old.list(Self::pending))?;
        Ok(Splittable {
            resting,
            is_draining: to_truncate.is_some(),
            to_truncate: to_truncate.unwrap_or_default(),
        })
    }

    fn stateful_shard(&mut self) -> Result<StatefulShard> {
        let timer = |old: &mut Self| {
            let (name, value) = (old.bytes()?, old.bytes()?);
            Ok(TimerRow { name, value })
        };
        let mut shard = StatefulShard {
            id: self.number()?,
            state: self.table()?,
            timers: Some(Timers {
                rows: self.table()?,
                sets: self.number()?,
                lent: self.list(timer)?,
            }),
            settled: self.signed()?,
            windows: self.list(Self::window)?,
            ..StatefulShard::default()
        };
        // What waits, and then what a running bundle had, which goes before it.
        for _ in 0..2 {
            shard
                .inbox
                .splice(..0, self.list(|old| old.arrival(false))?);
            let sorted = self.pairs(Self::signed, Self::extent, |timestamp, element| {
                SortedElement {
                    timestamp,
                    element: Some(element),
                }
            })?;
            shard.sorted.splice(..0, sorted);
        }
        Ok(shard)
    }

    fn partition(&mut self, id: u64, level: usize) -> Result<Partition> {
        let mut partition = Partition {
            id,
            inbox: self.list(|old| old.arrival(true))?,
            ..Partition::default()
        };
        match self.number()? {
            0 => {}
            1 => partition.groups = Some(self.frozen_groups()?),
            2 if level < DEEPEST_PART => {
                partition.parts =
                    self.list(|old| old.number().and_then(|id| old.partition(id, level + 1)))?;
            }
            _ => return Err(Error::DAMAGED),
        }
        Ok(partition)
    }

    fn frozen_groups(&mut self) -> Result<FrozenGroups> {
        Ok(FrozenGroups {
            records: self.list(Self::extent)?,
            pages: self.list(Self::extent)?,
            watermark: self.signed()?,
            now: self.signed()?,
            synchronized: self.signed()?,
            is_urgent: self.flag()?,
            alarm: self.optional(Self::signed)?,
            processing_deadline: self.optional(Self::signed)?,
            synchronized_deadline: self.optional(Self::signed)?,
            hold: self.optional(Self::signed)?,
            count: self.number()?,
            bytes: self.number().and_then(|_ungrouped| self.number())?,
        })
    }

    fn watch(&mut self) -> Result<Watch> {
        let input = |old: &mut Self| {
            Ok(WatchInput {
                key: old.bytes()?,
                number: old.signed()?,
                cursor: old.optional(Self::signed)?,
                greatest: old.optional(Self::signed)?,
                hashes: old.number()?,
            })
        };
        Ok(Watch {
            inputs: self.list(input)?,
            numbered: self.signed()?,
            dead_hashes: self.number().and_then(|_live| self.number())?,
            rows: self.table()?,
        })
    }
}
