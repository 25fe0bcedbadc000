//! One round of polling, or a part of one, as Watch's poll step encodes it.

use crate::Result;
use crate::encoding::Reader;

const IS_LAST: u8 = 1;
const HAS_MORE_PARTS: u8 = 2;
const NEEDS_HOLD: u8 = 4;
const HAS_PROMISE: u8 = 8;
const IDENTITY_IS_VALUE: u32 = u32::MAX;

/// After the flags, the header's length and the part's number.
const WATERMARK_AT: usize = 1 + 4 + 8;

pub struct Round<'a> {
    /// The flags and the header, which go on with the new outputs.
    pub head: &'a [u8],
    /// The input will not be polled again.
    pub is_last: bool,
    pub has_more_parts: bool,
    /// The poll step's watermark when the round began, if it leaves the true one to this stage.
    /// The two are equal until an input's first part.
    pub estimate: Option<i64>,
    /// The watermark that the poll function gave.
    pub promised: Option<i64>,
    records: &'a [u8],
}

/// One output.
pub struct Record<'a> {
    pub micros: i64,
    pub identity: &'a [u8],
    pub encoded: &'a [u8],
}

impl<'a> Round<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let flags = reader.byte()?;
        let length = u32::from_be_bytes(reader.array()?);
        let mut header = Reader::new(reader.take(length as usize)?);
        let (mut estimate, mut promised) = (None, None);
        if flags & NEEDS_HOLD != 0 {
            let _part_number: [u8; 8] = header.array()?;
            estimate = Some(i64::from_be_bytes(header.array()?));
            if flags & HAS_PROMISE != 0 {
                promised = Some(i64::from_be_bytes(header.array()?));
            }
        }
        Ok(Self {
            head: reader.since(0),
            is_last: flags & IS_LAST != 0,
            has_more_parts: flags & HAS_MORE_PARTS != 0,
            estimate,
            promised,
            records: reader.rest(),
        })
    }

    /// Puts the input's true watermark in the place of the estimate, in a copy of `head`.
    pub fn replace_estimate(&self, head: &mut [u8], micros: i64) {
        if self.estimate.is_some() {
            head[WATERMARK_AT..WATERMARK_AT + 8].copy_from_slice(&micros.to_be_bytes());
        }
    }

    pub fn for_each(&self, mut visit: impl FnMut(Record<'a>) -> Result<()>) -> Result<()> {
        let mut reader = Reader::new(self.records);
        while !reader.is_empty() {
            let start = reader.position();
            let micros = i64::from_be_bytes(reader.array()?);
            let lengths = [reader.array()?, reader.array()?].map(u32::from_be_bytes);
            let value = reader.take(lengths[0] as usize)?;
            let identity = match lengths[1] {
                IDENTITY_IS_VALUE => value,
                length => reader.take(length as usize)?,
            };
            let encoded = reader.since(start);
            visit(Record {
                micros,
                identity,
                encoded,
            })?;
        }
        Ok(())
    }
}
