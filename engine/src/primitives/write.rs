//! Appends numbers and lengths to a buffer.

use crate::{Error, Result};

#[inline]
pub fn varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = value as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub fn length_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    varint(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// The top bit is flipped, so the bytes sort as the numbers do.
#[inline]
pub fn millis(out: &mut Vec<u8>, millis: i64) {
    out.extend_from_slice(&(millis ^ i64::MIN).to_be_bytes());
}

/// A byte that says whether there is a value, and then the value.
pub fn optional<T>(out: &mut Vec<u8>, value: Option<T>, write: impl FnOnce(&mut Vec<u8>, T)) {
    out.push(value.is_some().into());
    if let Some(value) = value {
        write(out, value);
    }
}

/// Opens an iterable of `count` members.
pub fn count(out: &mut Vec<u8>, count: usize) -> Result<()> {
    let count = i32::try_from(count).map_err(|_| Error::TooLarge {
        what: "the number of values in one group",
        limit: i32::MAX as usize,
    })?;
    out.extend_from_slice(&count.to_be_bytes());
    Ok(())
}
