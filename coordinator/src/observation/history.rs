//! A stage's watermarks over wall time, in a fixed amount of memory: fine for the last minute,
//! and coarser the further back.

use fresnel_engine::stage::Status;
use fresnel_engine::time::{EventTime, ProcessingTime};

const MAX_POINTS: usize = 600;

/// Moves that are closer together than this are one point.
const RESOLUTION_MILLIS: i64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Point {
    pub wall: ProcessingTime,
    pub input: EventTime,
    pub output: EventTime,
}

#[derive(Debug, Clone, Default)]
pub struct History(Vec<Point>);

impl History {
    pub fn points(&self) -> &[Point] {
        &self.0
    }

    pub(super) fn record(&mut self, wall: ProcessingTime, status: &Status) {
        if let [.., before, last] = self.0[..]
            && last.wall.millis_since(before.wall) < RESOLUTION_MILLIS
            && wall.millis_since(last.wall) < RESOLUTION_MILLIS
        {
            self.0.pop();
        }
        if self.0.len() == MAX_POINTS {
            self.thin();
        }
        self.0.push(Point {
            wall,
            input: status.input_watermark,
            output: status.output_watermark,
        });
    }

    /// Spaces the older half out evenly over its span, with half as many points at most.
    fn thin(&mut self) {
        let (first, middle) = (self.0[0].wall, self.0[MAX_POINTS / 2].wall);
        let slot_millis = middle.millis_since(first) / (MAX_POINTS as i64 / 4) + 1;
        let recent = self.0.split_off(MAX_POINTS / 2);
        self.0
            .dedup_by_key(|point| point.wall.millis_since(first) / slot_millis);
        self.0.extend(recent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_of_moves_stays_bounded_and_keeps_its_start_its_middle_and_its_latest() {
        const WEEK: i64 = 7 * 86_400_000;
        let mut history = History::default();
        for wall in (0..=WEEK).step_by(1000) {
            let status = Status {
                output_watermark: EventTime::from_millis(wall),
                ..Status::default()
            };
            history.record(ProcessingTime(wall), &status);
        }
        let walls: Vec<i64> = history.points().iter().map(|p| p.wall.0).collect();
        assert!(walls.len() <= MAX_POINTS);
        assert_eq!((walls[0], walls[walls.len() - 2]), (0, WEEK - 1000));
        assert!(walls.windows(2).all(|pair| pair[1] - pair[0] < WEEK / 20));
    }
}
