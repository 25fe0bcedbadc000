//! One input's watermark, by the rule of Beam's Watch. The poll step cannot apply that rule, since
//! it does not know which outputs are new.

use super::round::Round;
use crate::Result;
use crate::encoding::Reader;
use crate::time::{EventTime, earlier};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InputWatermark {
    pub micros: i64,
    /// Of the new outputs of a round that has more parts to come.
    earliest_new: Option<i64>,
}

impl InputWatermark {
    pub fn new(micros: i64) -> Self {
        Self {
            micros,
            earliest_new: None,
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let micros = i64::from_be_bytes(reader.array()?);
        let earliest_new = match reader.is_empty() {
            true => None,
            false => Some(i64::from_be_bytes(reader.array()?)),
        };
        Ok(Self {
            micros,
            earliest_new,
        })
    }

    pub fn encode(self) -> Vec<u8> {
        let times = [self.micros].into_iter().chain(self.earliest_new);
        times.flat_map(i64::to_be_bytes).collect()
    }

    pub fn hold(self) -> EventTime {
        EventTime::from_millis(self.micros.div_euclid(1000))
    }

    /// When a round ends, it moves to what the poll promised, or else to the earliest new output.
    pub fn after(self, part: &Round<'_>, earliest_new: Option<i64>) -> Self {
        let earliest_new = earlier(self.earliest_new, earliest_new);
        if part.has_more_parts {
            return Self {
                earliest_new,
                ..self
            };
        }
        let proposed = part.promised.or(earliest_new).unwrap_or(self.micros);
        Self::new(self.micros.max(proposed))
    }
}
