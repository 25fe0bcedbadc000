//! Event time and processing time, both in milliseconds since the Unix epoch.

use std::fmt;

/// When something happened, according to the data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventTime(i64);

impl EventTime {
    /// The range is what microseconds in 64 bits can hold.
    pub const MIN: Self = Self(i64::MIN / 1000);
    pub const MAX: Self = Self(i64::MAX / 1000);
    /// One day short of the maximum, which leaves room for timers after the window.
    pub const END_OF_GLOBAL_WINDOW: Self = Self(Self::MAX.0 - 86_400_000);

    /// Clamps to Beam's range.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(Self::MIN.0, Self::MAX.0))
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub fn plus(self, millis: i64) -> Self {
        Self::from_millis(self.0.saturating_add(millis))
    }

    /// Whether no on-time element can be at or before `self` any more. At the end of time that
    /// is true of every instant.
    pub fn is_passed_by(self, watermark: Self) -> bool {
        watermark > self || watermark == Self::MAX
    }
}

/// Where every watermark starts.
impl Default for EventTime {
    fn default() -> Self {
        Self::MIN
    }
}

impl fmt::Display for EventTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::MIN => f.write_str("the start of time"),
            Self::MAX => f.write_str("the end of time"),
            Self::END_OF_GLOBAL_WINDOW => f.write_str("the end of the global window"),
            Self(millis) => write!(f, "{millis} ms"),
        }
    }
}

/// A reading of a clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessingTime(pub i64);

impl ProcessingTime {
    pub fn plus(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    pub fn millis_since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A value of the second watermark, synchronized processing time. Once a stage has it on an input,
/// the stages upstream have done all that was due by `time`, and all that followed from the job's
/// first `commits` commits. The job gives out values in which neither part ever goes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Synchronized {
    pub commits: u64,
    pub time: ProcessingTime,
}

impl Default for Synchronized {
    fn default() -> Self {
        Self {
            commits: 0,
            time: ProcessingTime(i64::MIN),
        }
    }
}

impl Synchronized {
    pub fn covers(self, other: Self) -> bool {
        self.commits >= other.commits && self.time >= other.time
    }
}

/// The clocks of a job. The first two differ only under a TestStream.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Now {
    /// Paces the runner: resume delays and bundle sizes.
    pub wall: ProcessingTime,
    /// What triggers and timers see.
    pub processing: ProcessingTime,
    /// How many commits the job has made, those before a restart or an update included.
    pub commits: u64,
}

impl Now {
    /// What synchronized processing time will be once all that is in hand has been done.
    pub fn synchronized(self) -> Synchronized {
        Synchronized {
            commits: self.commits,
            time: self.processing,
        }
    }

    /// Places a timer's target on the processing clock.
    ///
    /// SDKs work out targets from their own wall clock, even under a TestStream, so a target near
    /// the wall clock is a delay. One nearer the test clock was written against that clock.
    pub fn rebase(self, target: ProcessingTime) -> ProcessingTime {
        if target.0.abs_diff(self.wall.0) < target.0.abs_diff(self.processing.0) {
            self.processing.plus(target.millis_since(self.wall))
        } else {
            target
        }
    }
}

/// The earlier of two times that may be absent.
pub fn earlier<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_from_the_wall_clock_becomes_a_delay_on_the_test_clock() {
        let now = Now {
            wall: ProcessingTime(1_700_000_000_000),
            processing: ProcessingTime(5_000),
            commits: 0,
        };
        assert_eq!(now.rebase(now.wall.plus(250)), ProcessingTime(5_250));
        assert_eq!(now.rebase(ProcessingTime(42_000)), ProcessingTime(42_000));
    }

    #[test]
    fn a_watermark_does_not_pass_its_own_instant() {
        let time = EventTime::from_millis(10);
        assert!(!time.is_passed_by(time));
        assert!(time.is_passed_by(time.plus(1)));
        assert!(EventTime::MAX.is_passed_by(EventTime::MAX));
    }
}
