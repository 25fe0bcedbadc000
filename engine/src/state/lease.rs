//! A bundle's hold on the state of its shards. Requests are answered from here, with no message
//! to the stage. A commit applies the writes; dropping the lease discards them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::page::{Page, map_entry};
use crate::encoding::{Reader, Shape, write};
use crate::shard::ShardId;
use crate::table::{Range, Table, joined};
use crate::window::Window;
use crate::{Error, Result};

/// What the runner must know of a DoFn's state in order to serve it.
#[derive(Debug, Clone, Default)]
pub struct StateSpec {
    /// The values of each multimap, by state id, where the runner knows their coder.
    pub multimap_values: HashMap<String, Shape>,
    /// Go appends ordered list entries one at a time, with no length before the value.
    pub bare_list_values: bool,
    /// Java caches a multimap's entries and does not update them when it writes, so its worker
    /// must keep none of this state from one bundle to the next.
    pub uncached: bool,
}

/// One state cell, as the worker encodes it.
#[derive(Debug, Clone, Copy)]
pub struct Address<'a> {
    pub state_id: &'a str,
    pub window: &'a [u8],
    pub key: &'a [u8],
}

#[derive(Debug, Clone, Copy)]
pub enum Target<'a> {
    Bag,
    MapValues { map_key: &'a [u8] },
    MapKeys,
    MapEntries,
    OrderedList { start: i64, end: i64 },
}

#[derive(Debug, Clone, Copy)]
pub enum Operation<'a> {
    Get { token: &'a [u8] },
    Append(&'a [u8]),
    Clear,
}

#[derive(Debug)]
pub struct StateLease {
    spec: Arc<StateSpec>,
    /// The committed state of each, and the bundle's writes.
    shards: BTreeMap<ShardId, (Arc<Table>, Table)>,
}

impl StateLease {
    pub(crate) fn new(spec: Arc<StateSpec>) -> Self {
        Self {
            spec,
            shards: BTreeMap::new(),
        }
    }

    pub fn may_be_cached(&self) -> bool {
        !self.spec.uncached
    }

    pub(crate) fn add(&mut self, shard: ShardId, table: Arc<Table>) {
        let overlay = table.overlay();
        self.shards.insert(shard, (table, overlay));
    }

    /// Lets go of the shard's table first, so that the writes go in without a copy of it.
    pub(crate) fn commit(&mut self, shard: ShardId, table: &mut Arc<Table>) -> Result<()> {
        let Some((leased, overlay)) = self.shards.remove(&shard) else {
            return Ok(());
        };
        drop(leased);
        Arc::make_mut(table).commit(overlay)
    }

    /// Serves one request. A write is answered with an empty page.
    pub fn serve(
        &mut self,
        address: Address<'_>,
        target: Target<'_>,
        operation: Operation<'_>,
    ) -> Result<Page> {
        let shard = self.shards.get_mut(&ShardId::of(address.key));
        let (table, overlay) = shard.ok_or(Error::ForeignKey)?;
        let mut name = address.prefix(target);
        if let Target::MapValues { map_key } = target {
            name.extend_from_slice(map_key);
        }
        match (target, operation) {
            (Target::Bag | Target::MapValues { .. }, operation) => match operation {
                Operation::Get { token } => {
                    let values = overlay.view_over(table).get(&name)?;
                    return Page::of_values(values.into_iter(), token);
                }
                Operation::Append(data) => overlay.append(name, data)?,
                Operation::Clear => overlay.clear(name)?,
            },
            (Target::MapKeys | Target::MapEntries, Operation::Append(_)) => {
                return Err(Error::Protocol("it appended to the keys of a map"));
            }
            (Target::MapKeys | Target::MapEntries, Operation::Clear) => {
                overlay.clear_range(Some(table), Range::under(&name))?;
            }
            (Target::MapKeys, Operation::Get { token }) => {
                let (view, range) = (overlay.view_over(table), Range::under(&name));
                return Page::of_rows(view, range, token, |row, _| Ok(row.slice(name.len()..)));
            }
            (Target::MapEntries, Operation::Get { token }) => {
                let shape = self.spec.multimap_values.get(address.state_id);
                let (view, range) = (overlay.view_over(table), Range::under(&name));
                return Page::of_rows(view, range, token, |row, values| {
                    let shape =
                        shape.ok_or_else(|| Error::OpaqueEntries(address.state_id.to_owned()))?;
                    map_entry(&row[name.len()..], &joined(&values)?, shape)
                });
            }
            (Target::OrderedList { .. }, Operation::Append(data)) => {
                let mut reader = Reader::new(data);
                while !reader.is_empty() {
                    let start = reader.position();
                    let row = list_row(&name, reader.varint()?);
                    match self.spec.bare_list_values {
                        true => reader.take(data.len() - reader.position())?,
                        false => reader.length_prefixed()?,
                    };
                    overlay.append(row, reader.since(start))?;
                }
            }
            (Target::OrderedList { start, end }, operation) => {
                let range = Range {
                    prefix: &name,
                    start: &list_row(&name, start),
                    end: Some(&list_row(&name, end)),
                };
                if let Operation::Get { token } = operation {
                    let view = overlay.view_over(table);
                    return Page::of_rows(view, range, token, |_, entries| joined(&entries));
                }
                overlay.clear_range(Some(table), range)?;
            }
        }
        Ok(Page::default())
    }
}

impl Address<'_> {
    fn prefix(&self, target: Target<'_>) -> Vec<u8> {
        let parts = [self.window, self.key, self.state_id.as_bytes()];
        let length: usize = parts.iter().map(|part| part.len() + 2).sum();
        let mut name = Vec::with_capacity(length);
        for part in parts {
            write::length_prefixed(&mut name, part);
        }
        name.push(match target {
            Target::Bag => b'b',
            Target::OrderedList { .. } => b'l',
            _ => b'm',
        });
        name
    }
}

/// Whether a key has any state in a window.
pub(crate) fn has_state(table: &Table, window: &Window, key: &[u8]) -> Result<bool> {
    for spelling in window.spellings() {
        let mut prefix = Vec::new();
        write::length_prefixed(&mut prefix, &spelling);
        write::length_prefixed(&mut prefix, key);
        for row in table.view().scan(Range::under(&prefix)) {
            if row?.1.iter().any(|value| value.len() > 0) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn list_row(prefix: &[u8], sort_key: i64) -> Vec<u8> {
    let mut name = prefix.to_vec();
    write::millis(&mut name, sort_key);
    name
}

#[cfg(test)]
mod tests {
    use super::Operation::{Append, Clear};
    use super::*;

    const CELL: Address = Address {
        state_id: "s",
        window: b"",
        key: b"k",
    };

    fn lease(table: &Arc<Table>) -> StateLease {
        let mut lease = StateLease::new(Arc::new(StateSpec {
            multimap_values: [("s".to_owned(), Shape::Varint)].into(),
            ..StateSpec::default()
        }));
        lease.add(ShardId::of(CELL.key), table.clone());
        lease
    }

    fn committed(writes: &[(Target, Operation)]) -> Arc<Table> {
        let mut table = Arc::new(Table::new(&Default::default()));
        let mut lease = lease(&table);
        for (target, operation) in writes {
            lease.serve(CELL, *target, *operation).unwrap();
        }
        lease.commit(ShardId::of(CELL.key), &mut table).unwrap();
        table
    }

    fn get(lease: &mut StateLease, target: Target) -> Vec<u8> {
        let page = lease.serve(CELL, target, Operation::Get { token: b"" });
        page.unwrap().data.into()
    }

    #[test]
    fn a_bundle_sees_its_writes_and_a_dropped_lease_leaves_none() {
        let table = committed(&[(Target::Bag, Append(b"a"))]);
        let mut doomed = lease(&table);
        doomed.serve(CELL, Target::Bag, Append(b"b")).unwrap();
        assert_eq!(get(&mut doomed, Target::Bag), b"ab");
        doomed.serve(CELL, Target::Bag, Clear).unwrap();
        assert_eq!(get(&mut doomed, Target::Bag), b"");
        assert_eq!(get(&mut lease(&table), Target::Bag), b"a");
    }

    #[test]
    fn a_map_lists_only_keys_that_have_values() {
        let at = |map_key| Target::MapValues { map_key };
        let table = committed(&[(at(b"x"), Append(&[1, 2])), (at(b"y"), Append(&[3]))]);
        let mut lease = lease(&table);
        lease.serve(CELL, at(b"y"), Clear).unwrap();
        assert_eq!(get(&mut lease, Target::MapKeys), b"x");
        assert_eq!(get(&mut lease, Target::MapEntries), b"x\0\0\0\x02\x01\x02");
        lease.serve(CELL, Target::MapKeys, Clear).unwrap();
        assert_eq!(get(&mut lease, at(b"x")), b"");
    }

    #[test]
    fn an_ordered_list_sorts_by_key_then_by_insertion() {
        let range = |start, end| Target::OrderedList { start, end };
        let table = committed(&[(range(0, 0), Append(b"\x05\x01a\x02\x01b\x05\x01c"))]);
        let mut lease = lease(&table);
        assert_eq!(
            get(&mut lease, range(-9, 9)),
            b"\x02\x01b\x05\x01a\x05\x01c"
        );
        lease.serve(CELL, range(2, 5), Clear).unwrap();
        assert_eq!(get(&mut lease, range(-9, 9)), b"\x05\x01a\x05\x01c");
    }

    #[test]
    fn a_key_outside_the_bundle_is_refused() {
        let mut lease = StateLease::new(Arc::default());
        let refusal = lease.serve(CELL, Target::Bag, Clear);
        assert_eq!(refusal, Err(Error::ForeignKey));
    }
}
