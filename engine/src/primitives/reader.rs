//! A cursor over bytes from a worker. Running past their end is an error, never a panic.

use crate::time::EventTime;
use crate::{Error, Result};

const TRUNCATED: Error = Error::Malformed("an element ends early");

#[derive(Debug, Clone)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.position == self.bytes.len()
    }

    /// What has not been read yet.
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    /// What has been read since the cursor stood at `start`.
    #[inline]
    pub fn since(&self, start: usize) -> &'a [u8] {
        &self.bytes[start..self.position]
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some(taken) = self.bytes[self.position..].get(..length) else {
            return Err(TRUNCATED);
        };
        self.position += length;
        Ok(taken)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        let [byte] = self.array()?;
        Ok(byte)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let Some(array) = self.bytes[self.position..].first_chunk() else {
            return Err(TRUNCATED);
        };
        self.position += N;
        Ok(*array)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<i64> {
        let mut value = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value as i64);
            }
        }
        Err(Error::Malformed("a varint is longer than ten bytes"))
    }

    #[inline]
    pub fn length_prefixed(&mut self) -> Result<&'a [u8]> {
        match usize::try_from(self.varint()?) {
            Ok(length) => self.take(length),
            Err(_) => Err(Error::Malformed("a length is negative")),
        }
    }

    /// A timestamp as written, which may lie outside the range of event time.
    #[inline]
    pub fn millis(&mut self) -> Result<i64> {
        Ok(i64::from_be_bytes(self.array()?) ^ i64::MIN)
    }

    #[inline]
    pub fn timestamp(&mut self) -> Result<EventTime> {
        self.millis().map(EventTime::from_millis)
    }

    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        (self.byte()? != 0).then(|| read(self)).transpose()
    }

    /// Calls `item` once for each member of an iterable, in either of its two forms.
    #[inline]
    pub fn iterable(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let count = i32::from_be_bytes(self.array()?);
        if count >= 0 {
            return (0..count).try_for_each(|_| item(self));
        }
        loop {
            match self.varint()? {
                0 => return Ok(()),
                block @ 1.. => (0..block).try_for_each(|_| item(self))?,
                _ => return Err(Error::Malformed("an iterable has a negative count")),
            }
        }
    }
}
