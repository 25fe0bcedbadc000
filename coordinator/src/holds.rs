//! Follows a held watermark one stage upstream.

use fresnel_engine::hold::Reason;
use fresnel_engine::stage::{Port, StageId};
use fresnel_engine::time::EventTime;

use crate::router::Router;

/// Absent if the stage has finished, or holds its watermark for a reason of its own.
pub fn waits_for(router: &Router, stage: StageId) -> Option<StageId> {
    let hold = router.status(stage).hold;
    let port = match hold.reason {
        Reason::Upstream => Port::Main,
        Reason::SideInput(index) => Port::Side(index),
        _ => return None,
    };
    let watermark = |id: &StageId| router.status(*id).output_watermark;
    let slowest = router
        .feeders(stage, port)
        .iter()
        .copied()
        .min_by_key(watermark);
    slowest.filter(|id| watermark(id) < EventTime::MAX)
}
