//! Gathers a cut from the stages, and takes it to the disk or to the job that an update starts.

use fresnel_coordinator::{Ending, Event, Failure, Goal, PANICKED, Position};
use fresnel_engine::segment::SegmentStore;
use fresnel_storage::{Cut, SavedStage};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::ElementManager;
use crate::messages::JobEvent;
use crate::stage::Save;

/// The job stands still until `taken` is used, or runs on if it is dropped.
pub struct Handover {
    pub cut: Cut,
    pub store: SegmentStore,
    pub taken: oneshot::Sender<()>,
}

impl ElementManager {
    pub(super) fn save(
        &mut self,
        goal: Goal,
        position: Position,
        counts: Vec<[u64; 3]>,
    ) -> impl Future<Output = Event> + use<> {
        let cut = self.gather(position, counts);
        let update = self.updates.pop_front_if(|_| goal == Goal::Update);
        let (runtime, folder) = (self.runtime.clone(), self.folder.clone());
        let (store, job) = (self.topology.store.clone(), self.job.clone());
        let is_safe = async move {
            let cut = cut.await?;
            if let Some(reply) = update {
                let (taken, answer) = oneshot::channel();
                reply.send(Handover { cut, store, taken }).ok();
                let is_taken = answer.await.is_ok();
                folder
                    .filter(|_| is_taken)
                    .inspect(|folder| folder.forget());
                return Ok(is_taken);
            }
            if let Some(folder) = folder {
                let bytes = runtime
                    .on_disk(move || folder.write_checkpoint(cut))
                    .await?;
                tracing::debug!(job = job.id, bytes, "checkpoint");
            }
            Ok(true)
        };
        is_safe.map(|result| {
            result.map_or_else(|failure| Event::End(Ending::Failed(failure)), Event::Saved)
        })
    }

    fn gather(
        &self,
        position: Position,
        counts: Vec<[u64; 3]>,
    ) -> impl Future<Output = Result<Cut, Failure>> + use<> {
        let snapshots = join_all(self.stages.iter().map(|stage| {
            let (reply, snapshot) = oneshot::channel();
            stage.do_send(Save(reply));
            snapshot
        }));
        let (reply, metrics) = oneshot::channel();
        self.owner.do_send(JobEvent::SaveMetrics(reply));
        let plan = self.job.plan.clone();
        async move {
            let mut stages = Vec::new();
            for ((snapshot, counts), stage) in
                snapshots.await.into_iter().zip(counts).zip(&plan.stages)
            {
                let snapshot = snapshot.map_err(|_| Failure::new(&stage.steps, PANICKED))?;
                stages.push(SavedStage {
                    key: stage.identity.key.clone(),
                    snapshot: Some(snapshot.map_err(|error| Failure::new(&stage.steps, error))?),
                    counts,
                });
            }
            let metrics = metrics.await.map_err(|_| Failure::new(&[], PANICKED))?;
            Ok(Cut {
                position,
                stages,
                metrics,
            })
        }
    }
}
