//! What all the actors of a running job share. None of it changes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use fresnel_engine::output::OutputWriter;
use fresnel_engine::segment::SegmentStore;
use fresnel_engine::stage::StageId;
use fresnel_planner::Plan;
use tokio_util::sync::CancellationToken;

use super::{Failure, Job, Log, News};
use crate::options::JobOptions;
use crate::runtime::Runtime;
use fresnel_storage::artifacts::Artifacts;
use fresnel_storage::{Cut, JobFolder};

pub(crate) struct JobContext {
    pub id: String,
    /// Tells this run from those of the same job before a restart.
    pub run: String,
    pub is_resumed: bool,
    pub plan: Arc<Plan>,
    pub options: Arc<JobOptions>,
    pub artifacts: Artifacts,
    pub runtime: Arc<Runtime>,
    pub store: SegmentStore,
    /// Present if it takes checkpoints.
    pub folder: Option<Arc<JobFolder>>,
    pub job: Addr<Job>,
    /// Set off by a cancel, which does not wait for a teardown that has already begun.
    pub hurry: CancellationToken,
}

impl JobContext {
    pub fn output_of(&self, stage: StageId) -> OutputWriter {
        OutputWriter::new(self.plan.stages[stage.0].routes.clone(), self.store.clone())
    }

    pub fn warn(&self, step: Option<&String>, text: String) {
        let log = Log::warning(step.map(String::as_str), text);
        self.job.do_send(News::Logs(vec![log]));
    }

    pub fn checkpoint_interval(&self) -> Option<Duration> {
        self.folder.as_ref().and(self.options.checkpoint_interval)
    }

    pub async fn write_checkpoint(&self, cut: Cut) -> Result<(), Failure> {
        let Some(folder) = self.folder.clone() else {
            return Ok(());
        };
        let written = self.runtime.blocking(move || folder.write_checkpoint(cut));
        let bytes = written.await.map_err(|e| unusable(&self.runtime, &e))?;
        tracing::debug!(job = self.id, bytes, "checkpoint");
        Ok(())
    }
}

pub(super) fn unusable(runtime: &Runtime, error: &io::Error) -> Failure {
    let state = runtime.settings.state.iter();
    let folder: String = state.map(|s| s.path().display().to_string()).collect();
    Failure::new(
        &[],
        format!("The job's state in {folder} cannot be used: {error}."),
    )
}
