//! A window is opaque bytes with a maximum timestamp. The standard kinds are fast paths.

use std::sync::Arc;

use crate::Result;
use crate::primitives::{Reader, write};
use crate::time::EventTime;

/// Windows sort by their maximum timestamp, which is the order in which they end.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Window {
    /// As written, so that a window encodes to the bytes that it came from.
    max_millis: i64,
    kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Global,
    Interval {
        start: i64,
    },
    /// The SDK's own encoding. Behind a thin pointer, which keeps a window at three words.
    Custom(Arc<Vec<u8>>),
}

impl Window {
    pub fn global() -> Self {
        Self {
            max_millis: EventTime::END_OF_GLOBAL_WINDOW.millis(),
            kind: Kind::Global,
        }
    }

    /// From `start` up to, and not including, `end`.
    pub fn interval(start: i64, end: i64) -> Self {
        Self {
            max_millis: end.wrapping_sub(1),
            kind: Kind::Interval { start },
        }
    }

    pub fn custom(max_millis: i64, encoded: &[u8]) -> Self {
        Self {
            max_millis,
            kind: Kind::Custom(Arc::new(encoded.to_vec())),
        }
    }

    /// Sorts before every window whose maximum timestamp is `max_millis` or later.
    pub(crate) fn first_with_max(max_millis: i64) -> Self {
        Self {
            max_millis,
            kind: Kind::Global,
        }
    }

    pub fn is_global(&self) -> bool {
        self.kind == Kind::Global
    }

    #[inline]
    pub fn max_timestamp(&self) -> EventTime {
        EventTime::from_millis(self.max_millis)
    }

    /// The start and the end of an interval window.
    #[inline]
    pub fn bounds(&self) -> Option<(i64, i64)> {
        match self.kind {
            Kind::Interval { start } => Some((start, self.max_millis.wrapping_add(1))),
            _ => None,
        }
    }

    /// What a custom window was made of.
    pub fn custom_parts(&self) -> Option<(i64, &[u8])> {
        match &self.kind {
            Kind::Custom(encoded) => Some((self.max_millis, encoded)),
            _ => None,
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match &self.kind {
            Kind::Global => {}
            Kind::Interval { start } => {
                let end = self.max_millis.wrapping_add(1);
                write::millis(out, end);
                write::varint(out, end.wrapping_sub(*start));
            }
            Kind::Custom(encoded) => {
                write::millis(out, self.max_millis);
                write::length_prefixed(out, encoded);
            }
        }
    }

    /// The ways in which a state request may name this window. For a custom window, Python uses
    /// the runner's wrapper and Java leaves it off.
    pub fn spellings(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut wire = Vec::new();
        self.encode(&mut wire);
        let bare = self.custom_parts().map(|(_, encoded)| encoded.to_vec());
        [wire].into_iter().chain(bare)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowCoder {
    Global,
    Interval,
    /// A maximum timestamp, then the SDK's own encoding behind a length.
    Custom,
}

impl WindowCoder {
    #[inline]
    pub fn read(self, reader: &mut Reader<'_>) -> Result<Window> {
        Ok(match self {
            Self::Global => Window::global(),
            Self::Interval => {
                let end = reader.millis()?;
                Window::interval(end.wrapping_sub(reader.varint()?), end)
            }
            Self::Custom => Window::custom(reader.millis()?, reader.length_prefixed()?),
        })
    }

    /// Steps over a window without allocating, and returns its maximum timestamp.
    #[inline]
    pub fn skip(self, reader: &mut Reader<'_>) -> Result<EventTime> {
        if self != Self::Custom {
            return Ok(self.read(reader)?.max_timestamp());
        }
        let max_timestamp = reader.timestamp()?;
        reader.length_prefixed()?;
        Ok(max_timestamp)
    }
}
