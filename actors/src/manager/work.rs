//! The life of one piece of work: its start, and then its commit or its abort.

use actix::prelude::*;
use fresnel_engine::stage::{Bundle, Port, Purpose, StageId, Task, WorkId};

use super::strict::Treatment;
use super::{Commit, ElementManager, Lifeline, PANICKED, clock};
use crate::bundle::{Assignment, Finalizer, Yield};
use crate::job::News;

impl ElementManager {
    pub(super) fn start_bundle(
        &mut self,
        id: WorkId,
        stage: StageId,
        bundle: Bundle,
        context: &mut Context<Self>,
    ) {
        let Some(program) = self.job.plan.stages[stage.0].program(bundle.purpose) else {
            return self.fail(stage, PANICKED, context);
        };
        let treatment = match &mut self.strictness {
            Some(strictness) if bundle.purpose == Purpose::Process => {
                strictness.treat(id, stage, &self.job.plan)
            }
            _ => Treatment::default(),
        };
        if let Some((delay, prefers_checkpoint)) = treatment.disturbance {
            context.run_later(delay, move |manager, _| {
                manager.running.disturb(id, prefers_checkpoint);
            });
        }
        let mut output = self.job.output_of(stage).shuffling(treatment.shuffle);
        output.trace(bundle.origin.clone());
        let environment = &self.environments[program.environment.0];
        environment.do_send(Assignment {
            id,
            stage,
            program: program.clone(),
            output,
            orders: self.running.add_bundle(id, stage, &bundle),
            aborts: self.aborts[stage.0],
            bundle,
        });
    }

    pub(super) fn start_task(
        &self,
        id: WorkId,
        stage: StageId,
        task: Box<dyn Task>,
        manager: Addr<Self>,
    ) {
        let job = self.job.clone();
        let step = Some(self.job.plan.stages[stage.0].name.clone());
        let lifeline = Lifeline { manager, step };
        self.job.runtime.compute.spawn(move || {
            let lifeline = lifeline;
            match Commit::of_task(id, task, stage, &job) {
                Ok(commit) => lifeline.manager.do_send(commit),
                Err(error) => lifeline.fail(error),
            }
        });
    }

    /// The consumers' and the producer's parts go into the outboxes in this one turn.
    pub(super) fn commit(&mut self, commit: Commit, context: &mut Context<Self>) {
        let Commit { id, .. } = commit;
        if self.strictness.as_mut().is_some_and(|s| s.discards(id)) {
            return self.abort(id, false);
        }
        self.running.remove(id, commit.gain);
        for delivery in commit.deliveries.iter().filter(|d| d.port == Port::Main) {
            let count: usize = delivery.batches.iter().map(|batch| batch.count).sum();
            self.activities[delivery.stage.0].elements_in += count as u64;
        }
        let Some(stage) = self.schedule.commit(id, commit.outcome, commit.deliveries) else {
            return;
        };
        self.activities[stage.0].note_commit(id, commit.elements, clock::wall());
        if !commit.metrics.is_empty() {
            let committed = News::Committed(Some(id), commit.metrics);
            self.job.job.do_send(committed);
        }
        if let Some(finalizer) = commit.finalizer {
            self.finalize_when_safe(stage, finalizer, context);
        }
    }

    /// Leaves no trace of a bundle, in the metrics or in what a worker has cached.
    pub(super) fn abort(&mut self, id: WorkId, has_failed: bool) {
        self.running.remove(id, Yield::Output);
        if let Some(stage) = self.schedule.abort(id, has_failed) {
            self.aborts[stage.0] += 1;
            self.activities[stage.0].note_end(id, 0, clock::wall());
            self.job.job.do_send(News::Committed(Some(id), Vec::new()));
        }
    }

    /// The bundle's output is already downstream, so a failure here can only be reported.
    pub(super) fn finalize(
        &mut self,
        stage: StageId,
        finalizer: Finalizer,
        context: &mut Context<Self>,
    ) {
        self.finalizing.push(stage);
        let finalized = finalizer.run().into_actor(self);
        context.spawn(finalized.map(move |result, manager, context| {
            if let (Err(cause), false) = (result, manager.is_ending()) {
                let (job, step) = (&manager.job, &manager.job.plan.stages[stage.0].name);
                let text =
                    format!("A bundle of '{step}' committed, but its finalization failed: {cause}");
                job.tolerate(&[], || text.clone());
                tracing::warn!(job = job.id, "{text}");
                job.warn(Some(step), text);
            }
            if let Some(place) = manager.finalizing.iter().position(|id| *id == stage) {
                manager.finalizing.swap_remove(place);
            }
            manager.advance(context);
        }));
    }
}

impl Handler<Commit> for ElementManager {
    type Result = ();

    fn handle(&mut self, commit: Commit, context: &mut Context<Self>) {
        if !self.is_ending() {
            self.commit(commit, context);
            self.advance(context);
        }
    }
}
