//! What strict mode does to each bundle. The choices follow from the seed, the stage, and the
//! bundle's number among those of its stage.

use std::collections::{HashMap, HashSet};

use crate::topology::Topology;
use fresnel_engine::stage::{Kind, StageId, WorkId};
use fresnel_engine::strict::Choices;

/// After each stage's first, which is always thrown away.
const BUNDLES_PER_DISCARD: u32 = 5;

const LATEST_DISTURBANCE_MILLIS: usize = 200;

pub struct Strictness {
    seed: u64,
    choices: HashMap<StageId, Choices>,
    doomed: HashSet<WorkId>,
}

#[derive(Default)]
pub struct Treatment {
    pub shuffle: Option<Choices>,
    /// After how many milliseconds to split it, and whether to checkpoint it instead if that can be done.
    pub disturbance: Option<(i64, bool)>,
}

impl Strictness {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            choices: HashMap::new(),
            doomed: HashSet::new(),
        }
    }

    /// For the stage's own choices.
    pub fn seed_for(&self, stage: StageId) -> u64 {
        self.seed.wrapping_add((stage.0 as u64) << 32)
    }

    pub fn treat(&mut self, id: WorkId, stage: StageId, topology: &Topology) -> Treatment {
        let (is_first, seed) = (!self.choices.contains_key(&stage), self.seed_for(stage));
        let choices = self.choices.entry(stage);
        let mut choices = choices
            .or_insert_with(|| Choices::new(seed, "bundles"))
            .fork();
        if choices.one_in(BUNDLES_PER_DISCARD) || is_first {
            self.doomed.insert(id);
        }
        let delay = choices.part_of(LATEST_DISTURBANCE_MILLIS) as i64;
        // Watch's rounds are the runner's own, and come in order on any runner.
        let routes = topology.stages[stage.0].routes.iter();
        let mut readers = routes.flat_map(|route| &route.consumers);
        let feeds_watch =
            readers.any(|c| matches!(topology.stages[c.stage.0].spec.kind, Kind::Watch(_)));
        Treatment {
            disturbance: choices.one_in(2).then(|| (delay, choices.one_in(2))),
            shuffle: (!feeds_watch).then_some(choices),
        }
    }

    /// Whether a bundle that has ended is to be thrown away.
    pub fn discards(&mut self, id: WorkId) -> bool {
        self.doomed.remove(&id)
    }
}
