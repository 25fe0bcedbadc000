//! When one bundle may fire a run of timers for one key and window.
//!
//! A callback may move or clear the next timer, or set one before it, so each needs a bundle of its
//! own. But that makes a timer hundreds of times dearer, and most callbacks touch no timer. Once a
//! family's have shown that, its timers go in runs. A bundle with a run that touches a timer after
//! all, or fails, is thrown away, and the stage goes back to one at a time for good.
//!
//! Java's and Go's workers skip a timer that has been changed earlier in the bundle. Python's do not,
//! so the Python package marks the steps whose callbacks could change one, and those get no runs.

use super::StatefulSpec;

/// They take a few tens of milliseconds.
const FIRINGS_AS_PROOF: usize = 32;

pub struct TimerRuns {
    /// By family: in how many committed bundles it has fired. Empty once runs are ruled out.
    firings: Vec<usize>,
    /// The bundle that is being made has a run.
    pub is_in_use: bool,
}

impl TimerRuns {
    pub fn new(spec: &StatefulSpec) -> Self {
        Self {
            firings: match spec.callbacks_take_timers {
                true => Vec::new(),
                false => vec![0; spec.families.len()],
            },
            is_in_use: false,
        }
    }

    pub fn allows(&self, family: usize) -> bool {
        self.firings
            .get(family)
            .is_some_and(|n| *n >= FIRINGS_AS_PROOF)
    }

    pub fn allows_any(&self) -> bool {
        (0..self.firings.len()).any(|family| self.allows(family))
    }

    pub fn count(&mut self, family: usize) {
        self.firings
            .get_mut(family)
            .into_iter()
            .for_each(|n| *n += 1);
    }

    pub fn rule_out(&mut self) {
        self.firings.clear();
    }
}
