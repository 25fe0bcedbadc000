//! Which firing of a window an element belongs to.

use crate::primitives::{Reader, write};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Early = 0,
    OnTime = 1,
    Late = 2,
    /// The element has not been through a grouping.
    Unknown = 3,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pane {
    pub is_first: bool,
    pub is_last: bool,
    pub timing: Timing,
    pub index: i64,
    /// Counts from the first pane that was not early, and is -1 before it.
    pub on_time_index: i64,
}

const FIRST: u8 = 0x01;
const LAST: u8 = 0x02;
const ONE_INDEX: u8 = 0x10;
const TWO_INDICES: u8 = 0x20;
const INDICES: u8 = 0x70;
const HAS_METADATA: u8 = 0x80;

/// Beam's `ElementMetadata`, with `drain` set to DRAINING.
const DRAINING: &[u8] = &[0x08, 2];

impl Pane {
    pub const NO_FIRING: Self = Self {
        is_first: true,
        is_last: true,
        timing: Timing::Unknown,
        index: 0,
        on_time_index: 0,
    };

    /// The pane that follows `previous` in a window.
    pub fn after(previous: Option<Pane>, timing: Timing, is_last: bool) -> Self {
        let on_time_index = match timing {
            Timing::Early => -1,
            _ => previous.map_or(0, |pane| pane.on_time_index + 1),
        };
        Self {
            is_first: previous.is_none(),
            is_last,
            timing,
            index: previous.map_or(0, |pane| pane.index + 1),
            on_time_index,
        }
    }

    /// Reads a pane, and the element metadata that may follow it. Returns whether that says the
    /// element was caused by a drain.
    #[inline]
    pub fn read_with_metadata(reader: &mut Reader<'_>) -> Result<(Self, bool)> {
        let byte = reader.byte()?;
        let pane = Self::read_after(byte, reader)?;
        // Protobuf writes fields in order, and this is the first.
        let is_draining =
            byte & HAS_METADATA != 0 && reader.length_prefixed()?.starts_with(DRAINING);
        Ok((pane, is_draining))
    }

    /// A timer has its element's first byte as it was, but never the metadata.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Self::read_after(reader.byte()?, reader)
    }

    #[inline]
    fn read_after(byte: u8, reader: &mut Reader<'_>) -> Result<Self> {
        let timing = match (byte >> 2) & 3 {
            0 => Timing::Early,
            1 => Timing::OnTime,
            2 => Timing::Late,
            _ => Timing::Unknown,
        };
        let implied = |index| (index, if timing == Timing::Early { -1 } else { index });
        let (index, on_time_index) = match byte & INDICES {
            0 => implied(0),
            ONE_INDEX => implied(reader.varint()?),
            TWO_INDICES => (reader.varint()?, reader.varint()?),
            _ => return Err(Error::Malformed("a pane has an unknown encoding")),
        };
        Ok(Self {
            is_first: byte & FIRST != 0,
            is_last: byte & LAST != 0,
            timing,
            index,
            on_time_index,
        })
    }

    /// Only a worker that has written metadata can read it.
    pub fn encode_as_draining(self, out: &mut Vec<u8>) {
        let first = out.len();
        self.encode(out);
        out[first] |= HAS_METADATA;
        write::length_prefixed(out, DRAINING);
    }

    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        let flag = |set, bit| if set { bit } else { 0 };
        let byte = flag(self.is_first, FIRST) | flag(self.is_last, LAST) | (self.timing as u8) << 2;
        if self.index == 0 && self.on_time_index == 0 {
            out.push(byte);
        } else if self.index == self.on_time_index || self.timing == Timing::Early {
            out.push(byte | ONE_INDEX);
            write::varint(out, self.index);
        } else {
            out.push(byte | TWO_INDICES);
            write::varint(out, self.index);
            write::varint(out, self.on_time_index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pane_of_a_window_survives_the_wire() {
        let mut previous = None;
        for timing in [Timing::Early, Timing::Early, Timing::OnTime, Timing::Late] {
            let pane = Pane::after(previous, timing, timing == Timing::Late);
            let mut bytes = Vec::new();
            pane.encode(&mut bytes);
            assert_eq!(Pane::read(&mut Reader::new(&bytes)), Ok(pane));
            previous = Some(pane);
        }
        assert_eq!(previous.map(|p| (p.index, p.on_time_index)), Some((3, 1)));
    }

    #[test]
    fn element_metadata_says_whether_a_drain_caused_the_element() {
        let mut bytes = vec![0x8f, 4, 8, 1, 32, 1];
        Pane::NO_FIRING.encode_as_draining(&mut bytes);
        let mut reader = Reader::new(&bytes);
        for is_draining in [false, true] {
            let read = Pane::read_with_metadata(&mut reader);
            assert_eq!(read, Ok((Pane::NO_FIRING, is_draining)));
        }
        assert!(reader.is_empty());
    }
}
