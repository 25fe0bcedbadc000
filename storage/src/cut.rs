//! All of a job at one commit, with its running bundles as waiting input.

use fresnel_engine::snapshot::Snapshot;
use fresnel_planner::StageKey;
use fresnel_proto::pipeline::MonitoringInfo;

#[derive(Debug, Clone, Default)]
pub struct Cut {
    pub position: Position,
    /// In the order of the plan that it was taken from.
    pub stages: Vec<SavedStage>,
    /// The totals of the committed bundles.
    pub metrics: Vec<MonitoringInfo>,
}

/// What the ElementManager itself knows.
#[derive(Clone, Copy, prost::Message)]
pub struct Position {
    #[prost(uint64, tag = 1)]
    pub commit: u64,
    #[prost(int64, tag = 2)]
    pub processing_millis: i64,
    /// Of the TestStreams' script.
    #[prost(uint64, tag = 3)]
    pub steps_left: u64,
    #[prost(bool, tag = 4)]
    pub is_draining: bool,
}

#[derive(Debug, Clone, Default)]
pub struct SavedStage {
    pub key: StageKey,
    /// Absent for a stage that an update has added, and that starts afresh.
    pub snapshot: Option<Snapshot>,
    /// Elements in, elements out and bundles, for the dashboard.
    pub counts: [u64; 3],
}
