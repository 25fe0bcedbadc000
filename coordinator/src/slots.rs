//! Who may start work next. Each environment has a pool of slots, and so do the runner's own cores.
//!
//! Stages further downstream go first, so that data leaves the runner before more comes in.
//! Unbounded sources go last, in turn, and never take a pool's last slot.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fresnel_engine::stage::{Pace, StageId};

use crate::topology::{EnvironmentId, Topology};

pub struct Slots {
    pools: Vec<Pool>,
    claimants: Vec<Claimant>,
    turns: u64,
}

struct Pool {
    pace: Pace,
    /// By running work, and by grants that have not been answered.
    taken: usize,
    waiting: BTreeSet<Rank>,
}

/// A source's last turn, which is absent for other stages, and then the stage.
type Rank = (Option<u64>, Reverse<StageId>);

struct Claimant {
    pool: usize,
    rank: Rank,
    /// A stage has at most one grant that it has not answered.
    has_grant: bool,
}

/// What a stage's pool has to spare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Room {
    None,
    /// More work would only take turns with what is running, unless that is waiting for something.
    /// The count leaves out the last slot, which is kept for a worker that turns idle.
    Slots(usize),
    Core,
}

/// Which work may not start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    None,
    /// That of the runner's own stages.
    Tasks,
    All,
}

impl Slots {
    pub fn new(topology: &Topology) -> Self {
        let own = topology.settings.environments.len();
        let pool = |index| Pool {
            pace: topology.pace((index < own).then_some(EnvironmentId(index))),
            taken: 0,
            waiting: BTreeSet::new(),
        };
        let claimants = topology
            .stages
            .iter()
            .enumerate()
            .map(|(id, stage)| Claimant {
                pool: stage.environment.map_or(own, |id| id.0),
                rank: (
                    stage.is_unbounded_source().then_some(0),
                    Reverse(StageId(id)),
                ),
                has_grant: false,
            });
        Self {
            pools: (0..=own).map(pool).collect(),
            claimants: claimants.collect(),
            turns: 0,
        }
    }

    fn pool(&self, stage: StageId) -> &Pool {
        &self.pools[self.claimants[stage.0].pool]
    }

    /// The pools from this one on are paused.
    fn first_paused(&self, pause: Pause) -> usize {
        match pause {
            Pause::None => self.pools.len(),
            Pause::Tasks => self.pools.len() - 1,
            Pause::All => 0,
        }
    }

    /// Whether all the work that `pause` is about has ended.
    pub fn is_still(&self, pause: Pause) -> bool {
        let paused = &self.pools[self.first_paused(pause)..];
        paused.iter().all(|pool| pool.taken == 0)
    }

    pub fn room(&self, stage: StageId, has_idle_worker: Option<bool>) -> Room {
        let pool = self.pool(stage);
        match pool.taken {
            taken if taken >= pool.pace.slots => Room::None,
            taken if has_idle_worker.unwrap_or(taken < pool.pace.cores) => Room::Core,
            taken => Room::Slots(pool.pace.slots - taken - 1),
        }
    }

    pub fn set_waiting(&mut self, stage: StageId, is_waiting: bool) {
        let claimant = &self.claimants[stage.0];
        let waiting = &mut self.pools[claimant.pool].waiting;
        match is_waiting {
            true => waiting.insert(claimant.rank),
            false => waiting.remove(&claimant.rank),
        };
    }

    /// Takes a slot for as many waiting stages as there is room for.
    pub fn grant(&mut self, pause: Pause, is_held_back: impl Fn(StageId) -> bool) -> Vec<StageId> {
        let (mut granted, unpaused) = (Vec::new(), self.first_paused(pause));
        for pool in &mut self.pools[..unpaused] {
            let first = granted.len();
            for &(last_turn, Reverse(stage)) in &pool.waiting {
                if pool.taken + usize::from(last_turn.is_some()) >= pool.pace.slots {
                    break;
                }
                if !self.claimants[stage.0].has_grant && !is_held_back(stage) {
                    pool.taken += 1;
                    granted.push(stage);
                }
            }
            for stage in &granted[first..] {
                let claimant = &mut self.claimants[stage.0];
                pool.waiting.remove(&claimant.rank);
                claimant.has_grant = true;
                self.turns += 1;
                claimant.rank.0 = claimant.rank.0.and(Some(self.turns));
            }
        }
        granted
    }

    /// A grant that was used keeps its slot until `release`.
    pub fn answer(&mut self, stage: StageId, was_used: bool) {
        self.claimants[stage.0].has_grant = false;
        if !was_used {
            self.release(stage);
        }
    }

    pub fn release(&mut self, stage: StageId) {
        self.pools[self.claimants[stage.0].pool].taken -= 1;
    }
}
