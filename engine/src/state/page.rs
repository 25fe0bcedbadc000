//! One reply to a state request. Pages end between values, since Python decodes each alone.

use bytes::Bytes;

use crate::Result;
use crate::encoding::{Reader, Shape, write};
use crate::table::{Range, Value, Values, View};

/// Python and Go wait for each page, so pages are large enough to repay a round trip.
pub(crate) const PAGE_BYTES: usize = 2 << 20;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub data: Bytes,
    /// Asks for the next page. Empty after the last.
    pub token: Bytes,
}

/// Workers cache a token from one bundle to the next. So it names a place in the data itself,
/// which stays the same however the data is stored, and whatever is appended to it.
impl Page {
    /// A page of some values, whose token is an offset in all of their bytes.
    pub(crate) fn of_values(values: impl Iterator<Item = Value>, token: &[u8]) -> Result<Self> {
        let start = match token {
            [] => 0,
            _ => Reader::new(token).varint()? as usize,
        };
        let (mut parts, mut end, mut token) = (Vec::new(), 0, Vec::new());
        for value in values {
            if end >= start.saturating_add(PAGE_BYTES) {
                write::varint(&mut token, end as i64);
                break;
            }
            let to_skip = start.saturating_sub(end);
            end += value.len();
            if end > start {
                parts.push(value.read()?.slice(to_skip..));
            }
        }
        Ok(Self::new(&parts, token.into()))
    }

    /// A page of what `show` makes of each row, whose token is the name of the next row.
    pub(crate) fn of_rows<'a>(
        view: View<'a>,
        range: Range<'a>,
        token: &'a [u8],
        mut show: impl FnMut(Bytes, Values) -> Result<Bytes>,
    ) -> Result<Self> {
        let (mut parts, mut size) = (Vec::new(), 0);
        for row in view.scan(Range {
            start: range.start.max(token),
            ..range
        }) {
            let (name, values) = row?;
            if size >= PAGE_BYTES {
                return Ok(Self::new(&parts, name));
            }
            parts.push(show(name, values)?);
            size += parts.last().map_or(0, Bytes::len);
        }
        Ok(Self::new(&parts, Bytes::new()))
    }

    pub(crate) fn new(parts: &[Bytes], token: Bytes) -> Self {
        let data = match parts {
            [only] => only.clone(),
            parts => parts.concat().into(),
        };
        Self { data, token }
    }
}

/// A key and its values as one member of a page. The values are counted by their shape.
pub(crate) fn map_entry(map_key: &[u8], values: &[u8], shape: &Shape) -> Result<Bytes> {
    let mut reader = Reader::new(values);
    let mut count = 0;
    while !reader.is_empty() {
        shape.read(&mut reader)?;
        count += 1;
    }
    let mut entry = map_key.to_vec();
    write::count(&mut entry, count)?;
    entry.extend_from_slice(values);
    Ok(entry.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::table::Table;

    fn all_pages(mut get: impl FnMut(&[u8]) -> Page) -> Vec<Bytes> {
        let mut page = get(b"");
        let mut pages = vec![page.data];
        while !page.token.is_empty() {
            page = get(&page.token);
            pages.push(page.data);
        }
        pages
    }

    #[test]
    fn a_token_holds_when_the_values_have_since_been_joined() {
        let values: Vec<Bytes> = (0..5).map(|n| vec![n; PAGE_BYTES / 2].into()).collect();
        let joined = [values[..3].concat().into(), values[3..].concat().into()];
        let pages = all_pages(|token| {
            let stored = if token.is_empty() {
                &values[..]
            } else {
                &joined
            };
            Page::of_values(stored.iter().cloned().map(Value::Inline), token).unwrap()
        });
        assert!(pages.len() == 2 && pages.concat() == values.concat());
    }

    #[test]
    fn pages_of_rows_cover_each_once() {
        let mut table = Table::new(&Default::default());
        (0..5).for_each(|name| table.put(vec![name], b"").unwrap());
        let show = |name: Bytes, _| Ok(name.repeat(PAGE_BYTES / 2).into());
        let pages =
            all_pages(|token| Page::of_rows(table.view(), Range::under(&[]), token, show).unwrap());
        let ends: Vec<_> = pages
            .iter()
            .map(|page| (page[0], page[page.len() - 1]))
            .collect();
        assert_eq!(ends, [(0, 1), (2, 3), (4, 4)]);
    }
}
