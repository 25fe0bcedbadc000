//! Refuses state in windows that have yet to merge. Only a grouping merges windows, so each element
//! would have a state of its own.

use std::collections::HashSet;

use fresnel_proto::pipeline::merge_status::Enum::NeedsMerge;
use fresnel_proto::urn::transform::{GROUP_BY_KEY, WINDOW_INTO};

use crate::graph::Graph;
use crate::{PlanError, Result};

pub fn run(graph: &Graph<'_>) -> Result<()> {
    let merges = |id: &str| {
        graph
            .strategy(id)
            .is_ok_and(|s| s.merge_status() == NeedsMerge)
    };
    let mut unmerged: HashSet<&String> = HashSet::new();
    for step in &graph.steps {
        let mut inputs = step.main_inputs().map(|(_, id)| id);
        let is_unmerged = match step.urn() {
            WINDOW_INTO => step.outputs().any(|id| merges(id)),
            GROUP_BY_KEY => inputs.any(|id| unmerged.contains(id) && !merges(id)),
            _ => inputs.any(|id| unmerged.contains(id)),
        };
        if is_unmerged && step.is_stateful() {
            return Err(PlanError {
                step: Some(step.name().to_owned()),
                cause: "it has state or timers in merging windows, such as sessions, and Fresnel \
                        does not merge state. Group the elements first, which merges their \
                        windows, or put them in windows that do not merge"
                    .to_owned(),
            });
        }
        unmerged.extend(step.outputs().filter(|_| is_unmerged));
    }
    Ok(())
}
