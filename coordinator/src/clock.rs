//! A job's two clocks, and the stages that wait on them.

use std::collections::{BTreeSet, VecDeque};

use fresnel_engine::stage::{StageId, Status};
use fresnel_engine::time::{Now, ProcessingTime, earlier};

pub struct Clock {
    now: Now,
    /// Whether processing time flows with the wall clock. Under a TestStream it stands still.
    flows: bool,
    /// Whether processing time jumps to the next timer when the job is quiet.
    jumps: bool,
    /// How far processing time moves at each step that the TestStreams have yet to play.
    script: VecDeque<i64>,
    wakes: BTreeSet<(ProcessingTime, StageId)>,
    timers: BTreeSet<(ProcessingTime, StageId)>,
}

impl Clock {
    pub fn new(wall: ProcessingTime, script: Option<&[i64]>, is_real: bool) -> Self {
        let flows = script.is_none();
        let processing = if flows { wall } else { ProcessingTime(0) };
        // One step more ends the streams.
        let script = script.map(|script| script.iter().copied().chain([0]).collect());
        Self {
            now: Now {
                wall,
                processing,
                commits: 0,
            },
            flows,
            jumps: !flows || !is_real,
            script: script.unwrap_or_default(),
            wakes: BTreeSet::new(),
            timers: BTreeSet::new(),
        }
    }

    /// Goes on from where a checkpoint left off.
    pub fn resume(&mut self, processing: ProcessingTime, steps_left: usize, commits: u64) {
        self.now.commits = commits;
        self.now.processing = self.now.processing.max(processing);
        self.script
            .drain(..self.script.len().saturating_sub(steps_left));
    }

    pub fn steps_left(&self) -> usize {
        self.script.len()
    }

    pub fn now(&self) -> Now {
        self.now
    }

    pub fn count_commit(&mut self) {
        self.now.commits += 1;
    }

    /// Neither clock goes back, whatever the system's does.
    pub fn observe(&mut self, wall: ProcessingTime) {
        let passed = wall.millis_since(self.now.wall).max(0);
        self.now.wall = self.now.wall.plus(passed);
        if self.flows {
            self.now.processing = self.now.processing.plus(passed);
        }
    }

    /// Replaces what a stage waited for with what it waits for now.
    pub fn update(&mut self, stage: StageId, old: &Status, new: &Status) {
        for (alarms, old, new) in [
            (&mut self.wakes, old.wake_at, new.wake_at),
            (&mut self.timers, old.timer_at, new.timer_at),
        ] {
            if let Some(old) = old {
                alarms.remove(&(old, stage));
            }
            alarms.extend(new.map(|new| (new, stage)));
        }
    }

    pub fn pop_due(&mut self) -> Option<StageId> {
        let pop = |alarms: &mut BTreeSet<(ProcessingTime, StageId)>, now| {
            alarms.first().filter(|(at, _)| *at <= now)?;
            alarms.pop_first().map(|(_, stage)| stage)
        };
        pop(&mut self.wakes, self.now.wall).or_else(|| pop(&mut self.timers, self.now.processing))
    }

    /// When the next stage will be due, on the wall clock.
    pub fn next_wake(&self) -> Option<ProcessingTime> {
        let timer = self.timers.first().filter(|_| self.flows);
        let timer = timer.map(|(at, _)| self.now.wall.plus(at.millis_since(self.now.processing)));
        earlier(self.wakes.first().map(|(at, _)| *at), timer)
    }

    /// Moves on by one step of the script, if any is left.
    pub fn step(&mut self) -> bool {
        let advance = self.script.pop_front();
        self.now.processing = self.now.processing.plus(advance.unwrap_or(0));
        advance.is_some()
    }

    /// Moves on to the next timer, if there is one and this clock may.
    pub fn jump(&mut self) -> bool {
        let next = self.timers.first().filter(|_| self.jumps);
        if let Some((at, _)) = next {
            self.now.processing = self.now.processing.max(*at);
        }
        next.is_some()
    }
}
