//! How many bundles an unbounded source runs at once.
//!
//! Its restrictions mostly wait for data, so each may have a slot to itself. But a source that is
//! catching up computes, and more bundles than cores only take time from each other, and from a
//! JVM's compiler. That matters where there are so many restrictions that they take turns anyway.

use super::BundleResult;
use super::backlog::Pace;
use crate::time::{EventTime, ProcessingTime};

/// Steps that together emit this many on each core are not waiting for long.
const BUSY_ELEMENTS_PER_SECOND: f64 = 100_000.0;

/// A source whose watermark is nearer than this to the clock has readers who wait for its latest.
const LIVE_MILLIS: i64 = 60_000;

/// Longer than a busy bundle runs before it is checkpointed.
const BUSY_PATIENCE_MILLIS: i64 = 1000;

pub struct SourceWidth {
    pace: Pace,
    width: usize,
}

impl SourceWidth {
    pub fn new(pace: Pace) -> Self {
        let width = pace.cores;
        Self { pace, width }
    }

    /// `running` counts the bundle that has ended.
    pub fn note(&mut self, ended: &BundleResult, running: usize, wall: ProcessingTime) {
        let Pace { cores, slots, .. } = self.pace;
        let is_behind = |watermark: EventTime| {
            watermark > EventTime::MIN && watermark.millis() < wall.plus(-LIVE_MILLIS).0
        };
        let mut residuals = ended.residuals.iter();
        let has_more = residuals.all(|left| left.delay.is_zero() && is_behind(left.watermark));
        let seconds_on_a_core =
            ended.elapsed.as_secs_f64() * cores as f64 / running.max(cores) as f64;
        self.width = match ended.emitted as f64 {
            emitted if emitted == 0.0 || !has_more => slots,
            emitted if emitted >= BUSY_ELEMENTS_PER_SECOND * seconds_on_a_core => cores,
            _ => slots.min(self.width + 1),
        };
    }

    /// With how long to wait for one of that many bundles to end, before another starts anyway.
    pub fn width(&self, waiting_restrictions: usize) -> (usize, i64) {
        let Pace {
            slots,
            patience_millis,
            ..
        } = self.pace;
        match waiting_restrictions > slots {
            true => (self.width, patience_millis.max(BUSY_PATIENCE_MILLIS)),
            false => (slots, patience_millis),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::stage::Residual;

    const NOW: ProcessingTime = ProcessingTime(1_000_000);
    const PACE: Pace = Pace {
        cores: 2,
        slots: 8,
        patience_millis: 250,
    };

    fn bundle(emitted: u64, watermark: i64, delay_millis: u64) -> BundleResult {
        let residual = Residual {
            element: bytes::Bytes::new(),
            watermark: EventTime::from_millis(watermark),
            delay: Duration::from_millis(delay_millis),
        };
        BundleResult {
            emitted,
            residuals: vec![residual],
            elapsed: Duration::from_millis(500),
            ..BundleResult::default()
        }
    }

    #[test]
    fn only_a_source_that_is_busy_and_behind_keeps_to_the_cores() {
        for (ended, running, expected) in [
            (bundle(50_000, 0, 0), 2, 2),
            (bundle(20_000, 0, 0), 7, 2),
            (bundle(20_000, 0, 0), 2, 3),
            (bundle(0, 0, 0), 2, 8),
            (bundle(50_000, 0, 1), 2, 8),
            (bundle(50_000, NOW.0 - 1000, 0), 2, 8),
            (bundle(50_000, i64::MIN, 0), 2, 8),
        ] {
            let mut source = SourceWidth::new(PACE);
            source.note(&ended, running, NOW);
            assert_eq!(source.width(100).0, expected);
            assert_eq!(source.width(8), (8, 250));
        }
    }

    #[test]
    fn a_slow_source_comes_to_use_every_slot() {
        let mut source = SourceWidth::new(PACE);
        (0..20).for_each(|_| source.note(&bundle(100, 0, 0), source.width(100).0, NOW));
        assert_eq!(source.width(100).0, 8);
    }
}
