//! Keeps a side input's arrivals from its readers until they are whole.
//!
//! One refresh may come in many commits. When synchronized processing time covers its first batch,
//! all of it has come, and so perhaps has the start of later ones. When that time covers those too,
//! they are all published together.

use std::collections::HashSet;

use crate::batch::Batch;
use crate::time::{EventTime, Now, Synchronized};
use crate::window::Window;

#[derive(Default)]
pub struct Unpublished {
    /// Oldest first. Each one's `synchronized` is what it takes to cover it.
    batches: Vec<Batch>,
    /// How many of them the next publication is for. Zero until the first is covered.
    chosen: usize,
}

/// The batches of one pane, or of one timestamp, are a change that is shown whole.
#[derive(PartialEq, Eq, Hash)]
enum Change {
    Pane(usize, u64, usize),
    Time(EventTime, Option<Window>),
}

fn change_of(batch: &Batch) -> Change {
    match &batch.origin {
        Some(origin) => Change::Pane(origin.grouping, origin.commits, origin.place),
        None => Change::Time(batch.earliest, batch.window.clone()),
    }
}

impl Unpublished {
    pub fn push(&mut self, batch: Batch, now: Now) {
        let synchronized = Synchronized {
            commits: now.commits.max(1),
            ..Synchronized::default()
        };
        self.batches.push(Batch {
            synchronized,
            ..batch
        });
    }

    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    pub fn awaited(&self) -> Option<Synchronized> {
        let batch = self.batches.get(self.chosen.saturating_sub(1));
        batch.map(|batch| batch.synchronized)
    }

    /// The next changes that are whole, if there are any.
    pub fn take_whole(&mut self, synchronized: Synchronized) -> Option<Vec<Batch>> {
        let is_covered = |all: &Self| all.awaited().is_some_and(|at| synchronized.covers(at));
        if self.chosen == 0 && is_covered(self) {
            self.chosen = self.batches.len();
        }
        is_covered(self).then(|| {
            let chosen = &self.batches[..std::mem::take(&mut self.chosen)];
            let whole: HashSet<_> = chosen.iter().map(change_of).collect();
            let is_whole = |batch: &mut Batch| whole.contains(&change_of(batch));
            self.batches.extract_if(.., is_whole).collect()
        })
    }

    /// For windows that the watermark has shown to be whole.
    pub fn take_if(&mut self, is_whole: impl Fn(&Batch) -> bool) -> Vec<Batch> {
        let chosen = &self.batches[..self.chosen];
        self.chosen -= chosen.iter().filter(|batch| is_whole(batch)).count();
        self.batches
            .extract_if(.., |batch| is_whole(batch))
            .collect()
    }
}
