//! From Run to running, for the jobs that must first wait for the disk, for another job or for
//! another server.

use std::io;
use std::sync::Arc;

use fresnel_engine::stage::StageId;
use fresnel_planner::Update;
use fresnel_proto::pipeline::MonitoringInfo;
use fresnel_proto::urn::metric::{PTRANSFORM, USER_PREFIX};

use super::context::unusable;
use super::{Failure, JobContext, JobHandle};
use crate::manager::Start;
use crate::remote::Handoff;
use crate::runtime::Runtime;
use fresnel_storage::{Cut, JobFolder, Record, SavedStage};

const GONE: &str = "The running job ended before it could be updated.";

/// The running job that an update replaces.
#[derive(Clone)]
pub struct Predecessor {
    pub job: JobHandle,
    /// For each new stage, the old one whose contents it takes over.
    pub stages: Vec<Option<StageId>>,
    pub update: Update,
}

pub(super) enum Launched {
    Here(Arc<JobContext>, Start, Vec<MonitoringInfo>),
    Remote(Handoff, Option<Arc<JobFolder>>),
}

/// Goes on from the newest checkpoint that is whole.
pub(super) async fn resume(mut job: JobContext, record: Record) -> Result<Launched, Failure> {
    let runtime = job.runtime.clone();
    let resumed = runtime.blocking(move || {
        let folder = job.folder.clone().ok_or(io::ErrorKind::NotFound)?;
        job.artifacts = record.load_artifacts(folder.path())?;
        let say = |text: String| {
            tracing::warn!(job = job.id, "{text}");
            job.warn(None, text);
        };
        let checkpoint = folder.read_checkpoint(&job.plan, &job.store, say)?;
        say(match &checkpoint {
            Some((number, _)) => format!("The job has resumed from checkpoint {number}."),
            None => "The job has resumed from its start, since it had no checkpoint.".to_owned(),
        });
        Ok(start(job, checkpoint.map(|(_, cut)| cut)))
    });
    resumed.await.map_err(|error| unusable(&runtime, &error))?
}

fn start(job: JobContext, cut: Option<Cut>) -> Result<Launched, Failure> {
    let start = match &cut {
        Some(cut) => Start::from(cut.clone(), &job)?,
        None => Start::fresh(&job),
    };
    let metrics = cut.unwrap_or_default().metrics;
    Ok(Launched::Here(Arc::new(job), start, metrics))
}

/// The old job ends only once the new one has all of its state, on disk too if it takes checkpoints.
pub(super) async fn begin(
    mut job: JobContext,
    mut record: Record,
    predecessor: Option<Predecessor>,
) -> Result<Launched, Failure> {
    let (mut cut, mut taken) = (None, None);
    if let Some(old) = predecessor {
        let handover = old.job.hand_over().await;
        let handover = handover.ok_or_else(|| Failure::new(&[], GONE))?;
        job.store = handover.store;
        record.replaces = old.job.id().to_owned();
        (cut, taken) = (
            Some(inherit(handover.cut, &old, &job)),
            Some(handover.taken),
        );
    }
    let runtime = job.runtime.clone();
    let begun = runtime.blocking(move || {
        let state = job.runtime.settings.state.as_ref();
        let state = state.filter(|_| job.options.checkpoint_interval.is_some());
        let folder = state.map(|state| JobFolder::create(state, &job.id));
        job.folder = folder.transpose()?.map(Arc::new);
        let folder = job.folder.clone();
        let launched = start(job, cut.clone());
        let (Some(folder), Ok(Launched::Here(job, ..))) = (&folder, &launched) else {
            folder.inspect(|folder| folder.remove());
            return Ok(launched);
        };
        keep(job, folder, record, cut).inspect_err(|_| folder.remove())?;
        Ok(launched)
    });
    let launched = begun.await.map_err(|error| unusable(&runtime, &error))??;
    if taken.is_some_and(|taken| taken.send(()).is_err()) {
        if let Launched::Here(job, ..) = &launched {
            job.folder.iter().for_each(|folder| folder.forget());
        }
        return Err(Failure::new(&[], GONE));
    }
    Ok(launched)
}

/// The record goes last, since with it the job can resume.
fn keep(
    job: &JobContext,
    folder: &JobFolder,
    mut record: Record,
    cut: Option<Cut>,
) -> io::Result<()> {
    record.store_artifacts(&job.artifacts, folder.path())?;
    if let Some(cut) = cut {
        folder.write_checkpoint(cut)?;
    }
    folder.write_record(&record)
}

/// The old job's cut, under the names of the new one's stages.
fn inherit(mut cut: Cut, old: &Predecessor, job: &JobContext) -> Cut {
    let heirs = old.stages.iter().zip(&job.plan.stages);
    let stages = heirs.map(|(predecessor, heir)| {
        let saved = predecessor.and_then(|id| cut.stages.get_mut(id.0));
        SavedStage {
            key: heir.identity.key.clone(),
            ..saved.map(std::mem::take).unwrap_or_default()
        }
    });
    cut.stages = stages.collect();
    cut.metrics.retain_mut(|info| {
        let step = info.labels.entry(PTRANSFORM.to_owned()).or_default();
        *step = old.update.rename(step);
        !step.is_empty() && info.urn.starts_with(USER_PREFIX)
    });
    cut
}

/// Runs the job on the other server, and notes its id there for after a restart.
pub(super) async fn hand_off(
    runtime: Arc<Runtime>,
    mut handoff: Handoff,
    mut record: Record,
) -> Result<Launched, Failure> {
    record.remote_id = handoff.run().await?;
    let Some(state) = runtime.settings.state.clone() else {
        return Ok(Launched::Remote(handoff, None));
    };
    let kept = runtime.blocking(move || {
        let folder = JobFolder::create(&state, &record.id)?;
        folder.write_record(&record).map(|()| Arc::new(folder))
    });
    // The job is running by now, so it is followed even if a restart would lose it.
    let warn = |error: io::Error| tracing::warn!("{}", unusable(&runtime, &error));
    Ok(Launched::Remote(handoff, kept.await.map_err(warn).ok()))
}
