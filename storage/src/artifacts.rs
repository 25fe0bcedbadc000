//! The files that a job's workers need, and where each one is kept.

use std::path::PathBuf;

use bytes::Bytes;
use fresnel_planner::EnvironmentId;
use fresnel_proto::pipeline::ArtifactInformation;
use tempfile::TempDir;

#[derive(Debug, Clone)]
pub enum Content {
    File(PathBuf),
    Embedded(Bytes),
}

#[derive(Debug, Clone)]
pub struct Artifact {
    pub environment: EnvironmentId,
    /// The client's own description, by which a worker asks for it.
    pub information: ArtifactInformation,
    pub content: Content,
}

#[derive(Debug, Default)]
pub struct Artifacts {
    pub list: Vec<Artifact>,
    /// Holds the files that were uploaded, and removes them when it is dropped.
    pub folder: Option<TempDir>,
}

impl Artifacts {
    pub fn of(&self, environment: EnvironmentId) -> impl Iterator<Item = &Artifact> {
        let list = self.list.iter();
        list.filter(move |artifact| artifact.environment == environment)
    }
}
