//! Finds the parts of a windowed value without copying or allocating.

use super::{Reader, Shape};
use crate::pane::Pane;
use crate::time::EventTime;
use crate::window::{Window, WindowCoder};
use crate::{Error, Result};

/// A day of windows that slide by the second is 86,400.
pub const MAX_WINDOWS_PER_ELEMENT: usize = 10_000_000;

/// The global window takes no bytes, so without this a few bytes could ask for hours of work.
const MAX_GLOBAL_WINDOWS_PER_ELEMENT: usize = 100;

/// How the elements of one collection are laid out on the wire.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ElementFormat {
    pub window: WindowCoder,
    /// A pair's first half is the key.
    pub value: Shape,
}

/// One element, as slices of the chunk that it came in.
#[derive(Debug, Clone)]
pub struct Element<'a> {
    pub timestamp: EventTime,
    /// The earliest maximum timestamp among its windows.
    pub first_window_end: EventTime,
    pub pane: Pane,
    /// Its metadata says that a drain caused it.
    pub is_draining: bool,
    /// All of it, from the timestamp to the end of the value.
    pub encoded: &'a [u8],
    /// The key and the value, or the value alone if it is not a pair.
    pub payload: &'a [u8],
    key_length: usize,
    /// Where the pane starts in `encoded`.
    windows_end: usize,
    window_coder: WindowCoder,
}

const TIMESTAMP_LENGTH: usize = 8;

impl ElementFormat {
    #[inline]
    pub fn read<'a>(&self, reader: &mut Reader<'a>) -> Result<Element<'a>> {
        let start = reader.position();
        let timestamp = reader.timestamp()?;
        let mut first_window_end = EventTime::MAX;
        let mut windows = 0;
        let most = match self.window {
            WindowCoder::Global => MAX_GLOBAL_WINDOWS_PER_ELEMENT,
            _ => MAX_WINDOWS_PER_ELEMENT,
        };
        reader.iterable(|reader| {
            first_window_end = first_window_end.min(self.window.skip(reader)?);
            windows += 1;
            if windows > most {
                return Err(Error::TooLarge {
                    what: "the number of windows of one element",
                    limit: most,
                });
            }
            Ok(())
        })?;
        let windows_end = reader.position() - start;
        let (pane, is_draining) = Pane::read_with_metadata(reader)?;
        let payload_start = reader.position();
        let (key_length, value) = match &self.value {
            Shape::Pair(key, value) => (key.read(reader)?.len(), &**value),
            value => (0, value),
        };
        value.read(reader)?;
        Ok(Element {
            timestamp,
            first_window_end,
            pane,
            is_draining,
            encoded: reader.since(start),
            payload: reader.since(payload_start),
            key_length,
            windows_end,
            window_coder: self.window,
        })
    }

    /// Calls `visit` with each element of a chunk and its offset there.
    #[inline]
    pub fn scan<'a>(
        &self,
        chunk: &'a [u8],
        mut visit: impl FnMut(usize, Element<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut reader = Reader::new(chunk);
        while !reader.is_empty() {
            visit(reader.position(), self.read(&mut reader)?)?;
        }
        Ok(())
    }
}

impl<'a> Element<'a> {
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.payload[..self.key_length]
    }

    #[inline]
    pub fn value(&self) -> &'a [u8] {
        &self.payload[self.key_length..]
    }

    #[inline]
    pub fn for_each_window(&self, mut visit: impl FnMut(Window) -> Result<()>) -> Result<()> {
        Reader::new(&self.encoded[TIMESTAMP_LENGTH..self.windows_end])
            .iterable(|reader| visit(self.window_coder.read(reader)?))
    }

    pub fn first_window(&self) -> Option<Window> {
        let mut first = None;
        let found = self.for_each_window(|window| {
            first.get_or_insert(window);
            Ok(())
        });
        found.ok().and(first)
    }

    /// Appends this element as it is in just one of its windows. Its metadata goes with it.
    pub fn encode_in(&self, window: &Window, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.encoded[..TIMESTAMP_LENGTH]);
        super::write::single_window(out, window);
        out.extend_from_slice(&self.encoded[self.windows_end..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forged_count_of_global_windows_is_refused() {
        let format = ElementFormat {
            window: WindowCoder::Global,
            value: Shape::Varint,
        };
        let element = |count: i32| [&[0; 8][..], &count.to_be_bytes(), &[0x0f, 7]].concat();
        let read = |count| format.read(&mut Reader::new(&element(count))).map(drop);
        assert_eq!(read(1), Ok(()));
        assert!(matches!(read(9_000_000), Err(Error::TooLarge { .. })));
    }
}
