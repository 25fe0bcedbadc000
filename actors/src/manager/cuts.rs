//! Cuts a running job at one commit: for a checkpoint, for an update, or to suspend it.
//!
//! A cut waits until the runner's own stages have no task out. Then each stage is sent `Save`,
//! behind all that has been committed and ahead of all that has not. One cut is in hand at a time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use actix::prelude::*;
use fresnel_engine::segment::SegmentStore;
use fresnel_engine::stage::{Signal, StageId};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::slots::Pause;
use super::{ElementManager, PANICKED};
use crate::bundle::Finalizer;
use crate::failure::Failure;
use crate::job::{Ending, News};
use crate::stage::{Input, Save};
use fresnel_storage::{Cut, Position, SavedStage};

/// How long running bundles get to end, so that they need not run again.
const UPDATE_PATIENCE: Duration = Duration::from_secs(5);
const SUSPEND_PATIENCE: Duration = Duration::from_secs(1);

/// How long after it was asked for the job may still be finalizing bundles. The server stops its
/// workers four seconds after a signal.
const UPDATE_FINALIZING: Duration = Duration::from_secs(120);
const SUSPEND_FINALIZING: Duration = Duration::from_millis(3400);

#[derive(Message)]
#[rtype("()")]
pub(crate) enum Goal {
    Checkpoint,
    /// A last checkpoint, and then the end of this run.
    Suspend,
    /// Gets no reply if the job ends first.
    Update(oneshot::Sender<Handover>),
}

/// The job stands still until `taken` is used, or runs on if it is dropped.
pub(crate) struct Handover {
    pub cut: Cut,
    pub store: SegmentStore,
    pub taken: oneshot::Sender<()>,
}

#[derive(Default)]
pub struct Cuts {
    wanted: VecDeque<Goal>,
    /// Present while one is in hand: the pause that goes with it.
    in_hand: Option<Pause>,
    is_out_of_patience: bool,
    /// Whatever stopped the server may stop the workers too, which must not fail the job.
    pub is_suspending: bool,
    /// Of bundles whose commits are in no checkpoint yet.
    finalizers: Vec<(StageId, Finalizer)>,
    /// Once the last cut is safe: how the job ends, when its bundles have been finalized.
    pub ending: Option<Ending>,
    finalizing_until: Option<Instant>,
    /// The commit of the last checkpoint, and whether the job was draining.
    saved: Option<(u64, bool)>,
}

impl Cuts {
    pub fn is_busy(&self) -> bool {
        self.in_hand.is_some() || !self.wanted.is_empty()
    }

    pub fn has_finalizers(&self) -> bool {
        !self.finalizers.is_empty()
    }

    pub fn pause(&self) -> Pause {
        match self.in_hand {
            _ if self
                .wanted
                .iter()
                .any(|goal| !matches!(goal, Goal::Checkpoint)) =>
            {
                Pause::All
            }
            Some(pause) => pause,
            None if self.wanted.is_empty() => Pause::None,
            None => Pause::Tasks,
        }
    }

    pub fn want_checkpoint(&mut self) {
        if !self.is_busy() {
            self.wanted.push_back(Goal::Checkpoint);
        }
    }
}

impl ElementManager {
    /// A job in which nothing has happened is not written again.
    pub(super) fn checkpoint_every(&mut self, interval: Duration, context: &mut Context<Self>) {
        context.run_later(interval, move |manager, context| {
            let commit = manager.schedule.position().commit;
            if manager.cuts.saved != Some((commit, manager.running.is_draining())) {
                manager.cuts.want_checkpoint();
                manager.advance(context);
            }
            manager.checkpoint_every(interval, context);
        });
    }

    /// Finalizes a bundle once its commit can no longer be undone.
    pub(super) fn finalize_when_safe(
        &mut self,
        stage: StageId,
        finalizer: Finalizer,
        context: &mut Context<Self>,
    ) {
        match self.job.checkpoint_interval().is_some() || self.cuts.in_hand.is_some() {
            true => self.cuts.finalizers.push((stage, finalizer)),
            false => self.finalize(stage, finalizer, context),
        }
    }

    /// Takes the next cut if its time has come, and says whether it did. Every outbox must be empty.
    pub(super) fn take_cut(&mut self, context: &mut Context<Self>) -> bool {
        let is_possible = |goal: &mut Goal| {
            let is_urgent = matches!(goal, Goal::Checkpoint) || self.cuts.is_out_of_patience;
            let pause = if is_urgent { Pause::Tasks } else { Pause::All };
            self.cuts.in_hand.is_none() && self.schedule.is_still(pause)
        };
        let Some(goal) = self.cuts.wanted.pop_front_if(is_possible) else {
            return false;
        };
        let position = Position {
            is_draining: self.running.is_draining(),
            ..self.schedule.position()
        };
        let (cut, job) = (self.gather(position), self.job.clone());
        let finalizers = std::mem::take(&mut self.cuts.finalizers);
        let (pause, ending) = match goal {
            Goal::Checkpoint => (Pause::None, None),
            Goal::Suspend => (Pause::All, Some(Ending::Suspended)),
            Goal::Update(_) => (Pause::All, Some(Ending::Updated)),
        };
        self.cuts.in_hand = Some(pause);
        // Says whether the cut is safe, on disk or with another job.
        let kept = async move {
            let cut = cut.await?;
            if let Goal::Update(reply) = goal {
                let ((taken, answer), store) = (oneshot::channel(), job.store.clone());
                reply.send(Handover { cut, store, taken }).ok();
                return Ok(answer.await.is_ok());
            }
            job.write_checkpoint(cut).await.map(|()| true)
        };
        let settled = kept.into_actor(self).map(move |kept, manager, context| {
            match kept {
                Ok(true) => manager.settle_cut(position, finalizers, ending, context),
                Ok(false) => {
                    let later = std::mem::take(&mut manager.cuts.finalizers);
                    manager.cuts.in_hand = None;
                    for (stage, finalizer) in finalizers.into_iter().chain(later) {
                        manager.finalize_when_safe(stage, finalizer, context);
                    }
                }
                Err(failure) => manager.end(Ending::Failed(failure), context),
            }
            manager.advance(context);
        });
        context.spawn(settled);
        true
    }

    fn settle_cut(
        &mut self,
        position: Position,
        finalizers: Vec<(StageId, Finalizer)>,
        ending: Option<Ending>,
        context: &mut Context<Self>,
    ) {
        for (stage, finalizer) in finalizers {
            self.finalize(stage, finalizer, context);
        }
        if let Some(ending) = ending {
            if let (Ending::Updated, Some(folder)) = (&ending, &self.job.folder) {
                folder.forget();
            }
            self.cuts.ending = Some(ending.clone());
            let left = self
                .cuts
                .finalizing_until
                .map(|at| at.duration_since(Instant::now()));
            context.run_later(left.unwrap_or_default(), |manager, context| {
                manager.end(ending, context)
            });
            return;
        }
        self.cuts.in_hand = None;
        self.cuts.saved = Some((position.commit, position.is_draining));
        for (index, stage) in self.job.plan.stages.iter().enumerate() {
            if stage.spec.needs_stable_input {
                let durable = Input::Signal(Signal::Durable);
                self.schedule.send(StageId(index), durable);
            }
        }
    }

    fn gather(&self, position: Position) -> impl Future<Output = Result<Cut, Failure>> + use<> {
        let snapshots = join_all(self.stages.iter().map(|stage| {
            let (reply, snapshot) = oneshot::channel();
            stage.do_send(Save(reply));
            snapshot
        }));
        let (reply, metrics) = oneshot::channel();
        self.job.job.do_send(News::SaveMetrics(reply));
        let counts: Vec<_> = self.activities.iter().map(|a| a.counts()).collect();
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
            Ok(Cut {
                position,
                stages,
                metrics: metrics.await.map_err(|_| Failure::new(&[], PANICKED))?,
            })
        }
    }
}

impl Handler<Goal> for ElementManager {
    type Result = ();

    fn handle(&mut self, goal: Goal, context: &mut Context<Self>) {
        let (patience, finalizing) = match goal {
            Goal::Update(_) => (UPDATE_PATIENCE, UPDATE_FINALIZING),
            _ => (SUSPEND_PATIENCE, SUSPEND_FINALIZING),
        };
        self.cuts.finalizing_until = Some(Instant::now() + finalizing);
        if let Some(ending) = self.cuts.ending.clone() {
            context.run_later(finalizing, |manager, context| manager.end(ending, context));
        }
        self.cuts.is_suspending |= matches!(goal, Goal::Suspend);
        self.cuts.wanted.push_back(goal);
        self.cuts.is_out_of_patience = false;
        self.running.interrupt_all();
        context.run_later(patience, |manager, context| {
            manager.cuts.is_out_of_patience = true;
            manager.advance(context);
        });
        self.advance(context);
    }
}
