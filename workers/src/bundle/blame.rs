//! Finds the step at fault in a worker's error text. The Fn API does not say which it is.

use fresnel_planner::{Plan, PlannedStage};

use fresnel_coordinator::Failure;

pub fn failure(error: &str, stage: &PlannedStage, plan: &Plan) -> Failure {
    let python = || {
        let is_named = |step: &&String| error.contains(&format!("[while running '{step}']"));
        stage.steps.iter().rfind(is_named)
    };
    // Each step that an error passes through on its way out wraps it, so the culprit comes last.
    let go = || {
        let ids = error.split("PID:").skip(1);
        let ids = ids.filter_map(|rest| rest.split([',', ' ', ']']).next());
        ids.filter_map(|id| plan.step_names.get(id)).last()
    };
    match python().or_else(go) {
        Some(step) => Failure::new(std::slice::from_ref(step), error),
        None => Failure::new(&stage.steps, error),
    }
}
