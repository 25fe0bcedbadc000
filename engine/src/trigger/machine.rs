//! What one window remembers of its trigger: a tree of the trigger's own shape.

use super::Trigger;
use crate::Result;
use crate::encoding::{Reader, write};
use crate::time::{ProcessingTime, earlier};

/// What a trigger can see when it is asked.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moment {
    /// The watermark has passed the end of the window.
    pub window_ended: bool,
    pub now: ProcessingTime,
    /// The stages upstream have done all that was due by this time.
    pub synchronized: ProcessingTime,
}

/// The next instants, on each clock, at which a trigger may become ready.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Deadlines {
    pub processing: Option<ProcessingTime>,
    pub synchronized: Option<ProcessingTime>,
}

/// A leaf allocates nothing, so the default trigger is free.
#[derive(Debug, Clone, Default)]
pub struct TriggerState {
    finished: bool,
    /// For `EndOfWindow`: the on-time pane is out, and the late trigger has taken over.
    is_late: bool,
    /// Elements since the last firing.
    elements: i64,
    deadline: Option<ProcessingTime>,
    children: Box<[TriggerState]>,
}

impl TriggerState {
    pub fn new(trigger: &Trigger) -> Self {
        Self {
            children: trigger.children().map(Self::new).collect(),
            ..Self::default()
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend([self.finished, self.is_late].map(u8::from));
        write::varint(out, self.elements);
        write::optional(out, self.deadline, |out, at| write::millis(out, at.0));
        self.children.iter().for_each(|child| child.encode(out));
    }

    /// Reads what `encode` wrote for the same trigger.
    pub fn restore(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        [self.finished, self.is_late] = reader.array()?.map(|flag| flag != 0);
        self.elements = reader.varint()?;
        self.deadline = reader.optional(Reader::millis)?.map(ProcessingTime);
        self.children.iter_mut().try_for_each(|c| c.restore(reader))
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// The children that are listening now, with their positions.
    fn active<'t>(
        &self,
        trigger: &'t Trigger,
    ) -> impl Iterator<Item = (usize, &'t Trigger)> + use<'t> {
        let count = self.children.len();
        let range = match trigger {
            Trigger::Each(_) => {
                let current = self.children.iter().take_while(|c| c.finished).count();
                current..current + 1
            }
            Trigger::EndOfWindow { early, .. } => {
                let early = usize::from(early.is_some());
                if self.is_late { early..count } else { 0..early }
            }
            _ => 0..count,
        };
        trigger
            .children()
            .enumerate()
            .skip(range.start)
            .take(range.len())
    }

    #[inline]
    pub fn on_element(&mut self, trigger: &Trigger, now: ProcessingTime) {
        if !matches!(trigger, Trigger::Default) {
            self.count_element(trigger, now);
        }
    }

    fn count_element(&mut self, trigger: &Trigger, now: ProcessingTime) {
        if self.finished {
            return;
        }
        self.elements += 1;
        match trigger {
            Trigger::ProcessingTime(delays) if self.deadline.is_none() => {
                self.deadline = Some(delays.iter().fold(now, |time, delay| delay.apply(time)));
            }
            // More may still arrive within this same instant, so it has to be over first.
            Trigger::SynchronizedProcessingTime if self.deadline.is_none() => {
                self.deadline = Some(now.plus(1));
            }
            _ => {}
        }
        for (index, child) in self.active(trigger) {
            self.children[index].count_element(child, now);
        }
        // Should a merge make the window early again, its early trigger has seen the late elements.
        if let Some(early) = self.idle_early(trigger) {
            self.children[0].count_element(early, now);
        }
    }

    /// The early trigger, once the late one has taken over.
    fn idle_early<'t>(&self, trigger: &'t Trigger) -> Option<&'t Trigger> {
        match trigger {
            Trigger::EndOfWindow { early, .. } if self.is_late => early.as_deref(),
            _ => None,
        }
    }

    pub fn is_ready(&self, trigger: &Trigger, moment: Moment) -> bool {
        if self.finished {
            return false;
        }
        let ready = |(index, child): (usize, _)| self.children[index].is_ready(child, moment);
        match trigger {
            Trigger::Default => moment.window_ended,
            Trigger::Always => self.elements > 0,
            Trigger::Never => false,
            Trigger::ElementCount(count) => self.elements >= (*count).max(1),
            Trigger::ProcessingTime(_) => self.deadline.is_some_and(|at| at <= moment.now),
            Trigger::SynchronizedProcessingTime => {
                self.deadline.is_some_and(|at| at <= moment.synchronized)
            }
            Trigger::EndOfWindow { .. } if moment.window_ended && !self.is_late => true,
            Trigger::All(_) => {
                let mut children = self.active(trigger);
                children.all(|child| self.children[child.0].finished || ready(child))
            }
            _ => self.active(trigger).any(ready),
        }
    }

    /// Moves on after a pane. The trigger must be ready.
    pub fn on_fire(&mut self, trigger: &Trigger, moment: Moment) {
        self.elements = 0;
        if let Trigger::EndOfWindow { late, .. } = trigger
            && moment.window_ended
            && !self.is_late
        {
            *self = Self::new(trigger);
            self.is_late = true;
            self.finished = late.is_none();
            return;
        }
        let repeats = matches!(trigger, Trigger::Repeat(_) | Trigger::EndOfWindow { .. });
        let mut finally_fired = false;
        for (index, child) in self.active(trigger) {
            let state = &mut self.children[index];
            if state.is_ready(child, moment) {
                state.on_fire(child, moment);
                finally_fired |= index == 1;
                if repeats && state.finished {
                    *state = Self::new(child);
                }
            }
        }
        self.finished = match trigger {
            Trigger::Default | Trigger::Always | Trigger::Never => false,
            Trigger::Repeat(_) | Trigger::EndOfWindow { .. } => false,
            Trigger::ElementCount(_) | Trigger::All(_) => true,
            Trigger::ProcessingTime(_) | Trigger::SynchronizedProcessingTime => true,
            Trigger::Any(_) => self.children.iter().any(|child| child.finished),
            Trigger::Each(_) => self.children.iter().all(|child| child.finished),
            Trigger::OrFinally { .. } => finally_fired || self.children[0].finished,
        };
    }

    /// Takes in the state of a window that merges into this one.
    pub fn absorb(&mut self, other: &Self) {
        self.finished |= other.finished;
        self.is_late |= other.is_late;
        self.elements += other.elements;
        self.deadline = earlier(self.deadline, other.deadline);
        for (mine, theirs) in self.children.iter_mut().zip(&other.children) {
            mine.absorb(theirs);
        }
    }

    /// Its window has become a new one. If that has yet to end, it can be early and on time again.
    /// Then an early trigger that had handed over keeps its deadline and not its count, as Java's does.
    pub fn on_merge(&mut self, trigger: &Trigger, window_ended: bool) {
        if let Some(early) = self.idle_early(trigger) {
            match window_ended {
                true => self.children[0] = Self::new(early),
                false => self.children[0].elements = 0,
            }
        }
        if !window_ended {
            self.finished &= !std::mem::take(&mut self.is_late);
        }
        for (state, child) in self.children.iter_mut().zip(trigger.children()) {
            state.on_merge(child, window_ended);
        }
    }

    /// The deadlines that still lie ahead of `moment`.
    pub fn deadlines(&self, trigger: &Trigger, moment: Moment) -> Deadlines {
        let mut found = Deadlines::default();
        if self.finished {
            return found;
        }
        match trigger {
            Trigger::ProcessingTime(_) => {
                found.processing = self.deadline.filter(|at| *at > moment.now);
            }
            Trigger::SynchronizedProcessingTime => {
                found.synchronized = self.deadline.filter(|at| *at > moment.synchronized);
            }
            _ => {}
        }
        for (index, child) in self.active(trigger) {
            let theirs = self.children[index].deadlines(child, moment);
            found.processing = earlier(found.processing, theirs.processing);
            found.synchronized = earlier(found.synchronized, theirs.synchronized);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::super::Delay;
    use super::*;

    /// Plays a script and returns the positions at which the trigger fired. `e` is an element,
    /// `w` the end of the window, and `t` a second of processing time.
    fn firings(trigger: Trigger, script: &str) -> Vec<usize> {
        let mut state = TriggerState::new(&trigger);
        let mut moment = Moment::default();
        let mut fired = Vec::new();
        for (position, event) in script.chars().enumerate() {
            match event {
                'e' => state.on_element(&trigger, moment.now),
                'w' => moment.window_ended = true,
                _ => moment.now = moment.now.plus(1000),
            }
            if state.is_ready(&trigger, moment) {
                state.on_fire(&trigger, moment);
                fired.push(position);
            }
        }
        fired
    }

    fn count(count: i64) -> Trigger {
        Trigger::ElementCount(count)
    }

    fn seconds(seconds: i64) -> Trigger {
        let millis = seconds * 1000;
        Trigger::ProcessingTime(vec![Delay::By { millis }])
    }

    fn repeat(trigger: Trigger) -> Trigger {
        Trigger::Repeat(Box::new(trigger))
    }

    #[test]
    fn a_count_fires_once_unless_it_is_repeated() {
        assert_eq!(firings(count(2), "eeeee"), [1]);
        assert_eq!(firings(repeat(count(2)), "eeeee"), [1, 3]);
    }

    #[test]
    fn a_delay_counts_from_the_first_element_of_the_pane() {
        assert_eq!(firings(repeat(seconds(2)), "tetetttett"), [4, 9]);
    }

    #[test]
    fn an_aligned_deadline_is_the_next_boundary() {
        let align = Delay::AlignTo {
            period: 3000,
            offset: 1000,
        };
        assert_eq!(firings(Trigger::ProcessingTime(vec![align]), "ttettt"), [4]);
    }

    #[test]
    fn late_firings_count_from_the_end_of_the_window() {
        let trigger = Trigger::EndOfWindow {
            early: Some(Box::new(count(2))),
            late: Some(Box::new(count(3))),
        };
        assert_eq!(firings(trigger, "eeeweeee"), [1, 3, 6]);
    }

    #[test]
    fn the_end_of_the_window_finishes_a_trigger_with_no_late_firings() {
        let (early, late) = (None, None);
        assert_eq!(firings(Trigger::EndOfWindow { early, late }, "ewe"), [1]);
    }

    #[test]
    fn all_waits_for_the_last_and_any_for_the_first() {
        let both = vec![count(2), seconds(1)];
        assert_eq!(
            firings(repeat(Trigger::All(both.clone())), "eteeet"),
            [2, 5]
        );
        assert_eq!(firings(repeat(Trigger::Any(both)), "eteeet"), [1, 3, 5]);
    }

    #[test]
    fn each_takes_its_triggers_in_order() {
        let trigger = Trigger::Each(vec![count(3), count(1)]);
        assert_eq!(firings(trigger, "eeeeee"), [2, 3]);
    }

    #[test]
    fn finally_ends_a_repetition() {
        let trigger = Trigger::OrFinally {
            main: Box::new(repeat(count(2))),
            finally: Box::new(count(5)),
        };
        assert_eq!(firings(trigger, "eeeeeeee"), [1, 3, 4]);
    }
}
