//! Triggers: when a window's elements become a pane.
//!
//! A [`Trigger`] is shared by every window of a grouping. Each window keeps a [`TriggerState`].

mod machine;

pub use machine::{Deadlines, Moment, TriggerState};

use crate::time::ProcessingTime;

/// One step from the arrival of a pane's first element to its deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delay {
    By {
        millis: i64,
    },
    /// To the next instant that is `offset` past a multiple of `period`.
    AlignTo {
        period: i64,
        offset: i64,
    },
}

impl Delay {
    fn apply(self, time: ProcessingTime) -> ProcessingTime {
        match self {
            Self::By { millis } => time.plus(millis),
            Self::AlignTo { period, offset } => {
                time.plus(offset.saturating_sub(time.0).rem_euclid(period.max(1)))
            }
        }
    }
}

/// Recursion is as deep as the trigger, which the planner limits.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Trigger {
    /// At the end of the window, and then for each late arrival.
    #[default]
    Default,
    Always,
    Never,
    ElementCount(i64),
    ProcessingTime(Vec<Delay>),
    /// Once the stages upstream have caught up with the arrival of the pane's first element.
    SynchronizedProcessingTime,
    /// Without late firings, it finishes at the end of the window.
    EndOfWindow {
        early: Option<Box<Trigger>>,
        late: Option<Box<Trigger>>,
    },
    Repeat(Box<Trigger>),
    All(Vec<Trigger>),
    Any(Vec<Trigger>),
    Each(Vec<Trigger>),
    OrFinally {
        main: Box<Trigger>,
        finally: Box<Trigger>,
    },
}

impl Trigger {
    fn children(&self) -> impl Iterator<Item = &Trigger> {
        let (pair, list): ([Option<&Trigger>; 2], &[Trigger]) = match self {
            Self::EndOfWindow { early, late } => ([early.as_deref(), late.as_deref()], &[]),
            Self::Repeat(child) => ([Some(child), None], &[]),
            Self::OrFinally { main, finally } => ([Some(main), Some(finally)], &[]),
            Self::All(list) | Self::Any(list) | Self::Each(list) => ([None, None], list),
            _ => ([None, None], &[]),
        };
        pair.into_iter().flatten().chain(list)
    }

    /// Whether it, or any trigger inside it, passes `test`.
    pub fn any(&self, test: fn(&Trigger) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// Whether the two differ only in their numbers, so that one can take over the other's state.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let has_early = |t: &Self| matches!(t, Self::EndOfWindow { early: Some(_), .. });
        let mut pairs = self.children().zip(other.children());
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && has_early(self) == has_early(other)
            && self.children().count() == other.children().count()
            && pairs.all(|(ours, theirs)| ours.has_shape_of(theirs))
    }

    /// Whether nothing can fire before the watermark passes the end of the window.
    pub fn waits_for_watermark(&self) -> bool {
        match self {
            Self::Default | Self::Never => true,
            Self::EndOfWindow { early, .. } => early.iter().all(|t| t.waits_for_watermark()),
            Self::Repeat(child) => child.waits_for_watermark(),
            _ => false,
        }
    }

    /// Whether it is sure to have fired when the watermark passes the end of the window.
    pub fn fires_by_the_end(&self) -> bool {
        match self {
            Self::Default | Self::Always | Self::EndOfWindow { .. } => true,
            Self::All(_) => self.children().all(Self::fires_by_the_end),
            Self::Any(_) | Self::OrFinally { .. } => self.children().any(Self::fires_by_the_end),
            _ => self.children().next().is_some_and(Self::fires_by_the_end),
        }
    }

    pub fn is_synchronized(&self) -> bool {
        self.any(|t| matches!(t, Self::SynchronizedProcessingTime))
    }

    pub fn uses_processing_time(&self) -> bool {
        self.any(|t| {
            matches!(
                t,
                Self::ProcessingTime(_) | Self::SynchronizedProcessingTime
            )
        })
    }

    /// Whether it tells one element from several, so that combining them early would show.
    pub fn counts_elements(&self) -> bool {
        self.any(|t| {
            matches!(
                t,
                Self::ElementCount(2..) | Self::Each(_) | Self::OrFinally { .. }
            )
        })
    }
}
