//! Watch's deduplication is a composite that any runner can run. Here it is one native step.

use fresnel_engine::stage::WatchMode;
use fresnel_proto::pipeline::PTransform;
use fresnel_proto::urn::transform::WATCH_DEDUPLICATE;

use crate::Options;

/// Set in the mode where the rounds ask this step to hold the watermark. It keeps a server that
/// cannot do so from running the step natively.
const NEEDS_HOLD: u8 = 4;

/// Absent unless it is that composite, in a form that this release knows. A later release's
/// then runs through its expansion.
pub fn native_mode(transform: &PTransform, options: Options) -> Option<WatchMode> {
    if transform.urn() != WATCH_DEDUPLICATE || options.expand_watch {
        return None;
    }
    let (mode, lateness) = transform.payload().split_first()?;
    match (
        *mode & !NEEDS_HOLD,
        i64::from_be_bytes(lateness.try_into().ok()?),
    ) {
        (0, _) => Some(WatchMode::Exact),
        (1, _) => Some(WatchMode::StrictCursor),
        (2, lateness_micros @ 0..) => Some(WatchMode::Cursor { lateness_micros }),
        _ => None,
    }
}
