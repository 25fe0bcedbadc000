//! Times, in JSON and in sentences.

use std::time::{SystemTime, UNIX_EPOCH};

use fresnel_engine::time::{self, ProcessingTime};
use prost_types::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const DAY_MILLIS: i64 = 86_400_000;

/// Milliseconds since the epoch, or one of the three times that are words.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum EventTime {
    Millis(i64),
    Limit(Limit),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub enum Limit {
    #[serde(rename = "-infinity")]
    Start,
    #[serde(rename = "end-of-global-window")]
    EndOfGlobalWindow,
    #[serde(rename = "+infinity")]
    End,
}

impl From<time::EventTime> for EventTime {
    /// Python puts both ends of the range, and of the global window, a millisecond further out.
    fn from(time: time::EventTime) -> Self {
        if time <= time::EventTime::MIN.plus(1) {
            Self::Limit(Limit::Start)
        } else if time == time::EventTime::MAX {
            Self::Limit(Limit::End)
        } else if time >= time::EventTime::END_OF_GLOBAL_WINDOW.plus(-1) {
            Self::Limit(Limit::EndOfGlobalWindow)
        } else {
            Self::Millis(time.millis())
        }
    }
}

impl EventTime {
    /// In UTC, with the date unless that is today's or the epoch's, which tests count from.
    pub fn in_words(self, now: ProcessingTime) -> String {
        let millis = match self {
            Self::Limit(Limit::Start) => return "the start of time".to_owned(),
            Self::Limit(Limit::EndOfGlobalWindow) => {
                return "the end of the global window".to_owned();
            }
            Self::Limit(Limit::End) => return "the end of time".to_owned(),
            Self::Millis(millis) => millis,
        };
        let stamp = Timestamp {
            seconds: millis.div_euclid(1000),
            nanos: millis.rem_euclid(1000) as i32 * 1_000_000,
        };
        let stamp = stamp.to_string();
        let (date, time) = stamp
            .trim_end_matches('Z')
            .split_once('T')
            .unwrap_or_default();
        match [0, now.0 / DAY_MILLIS].contains(&millis.div_euclid(DAY_MILLIS)) {
            true => time.to_owned(),
            false => format!("{date} {time}"),
        }
    }
}

pub fn span_in_words(millis: i64) -> String {
    match millis / 1000 {
        ..1 => format!("{millis} ms"),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

pub fn wall_millis(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH);
    since.map_or(0, |since| since.as_millis() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_its_date_only_on_another_day() {
        let noon = 20_000 * DAY_MILLIS + DAY_MILLIS / 2;
        let words = |millis| EventTime::Millis(millis).in_words(ProcessingTime(noon));
        assert_eq!(words(noon + 4000), "12:00:04");
        assert_eq!(words(noon + DAY_MILLIS + 50), "2024-10-05 12:00:00.050");
        assert_eq!(words(-1), "1969-12-31 23:59:59.999");
    }
}
