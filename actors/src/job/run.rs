//! A job's answer to Run: what it warns of, and how it comes to be running.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use actix::prelude::*;
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::launch::{self, Launched};
use super::{Destination, Ending, Failure, Job, JobContext, JobState, Log, Phase};
use crate::manager::{ElementManager, Start};
use crate::options::Key;
use fresnel_storage::Record;

impl Job {
    /// Does nothing to a job that has been run or cancelled.
    pub(super) fn run(&mut self, context: &mut Context<Self>) {
        let Phase::Prepared(prepared) = &mut self.phase else {
            return;
        };
        let destination = prepared.destination.clone();
        let (artifacts, resumed) = (
            std::mem::take(&mut prepared.artifacts),
            prepared.resumed.take(),
        );
        self.stop_expiry(context);
        self.phase = Phase::Starting(Vec::new());
        self.enter(JobState::Starting, None);
        for text in self.warnings(&destination) {
            tracing::warn!(job = self.id, "{text}");
            self.journal.add_log(Log::warning(None, text));
        }
        let launching = match destination {
            Destination::Remote(handoff) if resumed.is_some() => {
                return self.launched(Ok(Launched::Remote(handoff, self.folder.clone())), context);
            }
            Destination::Remote(handoff) => {
                launch::hand_off(self.runtime.clone(), handoff, self.record()).boxed_local()
            }
            Destination::Here(plan, predecessor) => {
                tracing::info!(job = self.id, stages = plan.stages.len(), "job started");
                tracing::debug!(job = self.id, "plan:\n{plan}");
                let job = JobContext {
                    id: self.id.clone(),
                    run: format!("{:06x}", fastrand::u32(..1 << 24)),
                    is_resumed: resumed.is_some(),
                    plan,
                    options: self.options.clone(),
                    artifacts,
                    runtime: self.runtime.clone(),
                    store: self.runtime.governor().store(),
                    folder: self.folder.clone(),
                    job: context.address(),
                    hurry: CancellationToken::new(),
                };
                match resumed {
                    Some(record) => launch::resume(job, record).boxed_local(),
                    None if predecessor.is_some() || self.options.checkpoint_interval.is_some() => {
                        launch::begin(job, self.record(), predecessor).boxed_local()
                    }
                    None => {
                        let start = Start::fresh(&job);
                        let launched = Launched::Here(Arc::new(job), start, Vec::new());
                        return self.launched(Ok(launched), context);
                    }
                }
            }
        };
        let launching = launching.into_actor(self);
        context.spawn(launching.map(|launched, job, context| job.launched(launched, context)));
    }

    fn launched(&mut self, launched: Result<Launched, Failure>, context: &mut Context<Self>) {
        let Phase::Starting(errands) =
            std::mem::replace(&mut self.phase, Phase::Starting(Vec::new()))
        else {
            return;
        };
        match launched {
            Err(failure) => self.end(Ending::Failed(failure), context),
            Ok(Launched::Here(job, start, metrics)) => {
                let is_draining = start.position.is_some_and(|position| position.is_draining);
                self.metrics.restore(metrics);
                self.folder = job.folder.clone();
                let plan = job.plan.clone();
                self.phase = Phase::Running(ElementManager::start_job(job, start), plan);
                self.enter(JobState::Running, None);
                if is_draining {
                    self.enter(JobState::Draining, None);
                }
            }
            Ok(Launched::Remote(handoff, folder)) => {
                let (wishes, heard) = mpsc::unbounded_channel();
                (self.phase, self.folder) = (Phase::Remote(wishes), folder);
                self.runtime
                    .io
                    .spawn(handoff.follow(context.address(), heard));
            }
        }
        errands.into_iter().for_each(|errand| errand(self, context));
    }

    fn record(&self) -> Record {
        let created = self.created.duration_since(UNIX_EPOCH).unwrap_or_default();
        Record {
            id: self.id.clone(),
            name: self.name.clone(),
            created_millis: created.as_millis() as u64,
            pipeline: self.pipeline.clone().unwrap_or_default(),
            options: self.options.all.clone(),
            ..Record::default()
        }
    }

    fn warnings(&self, destination: &Destination) -> Vec<String> {
        let plan = match destination {
            Destination::Remote(handoff) => return handoff.warnings.clone(),
            Destination::Here(plan, _) => plan,
        };
        let (options, mut warnings) = (&self.options, Vec::new());
        if options.checkpoint_interval.is_some() && self.runtime.settings.state.is_none() {
            let text = "The job takes no checkpoints, since the server has no --state_dir.";
            warnings.push(text.to_owned());
        }
        if let Some(seed) = options.strict_seed {
            let switch = |key| if options.has(key) { "off" } else { "on" };
            let (fusion, lifting) = (switch(Key::NoFusion), switch(Key::NoLifting));
            warnings.push(format!(
                "Strict mode, with seed {seed}: fusion is {fusion} and combiner lifting is \
                 {lifting}. To repeat its choices, use --experiments=fresnel_strict={seed}"
            ));
            warnings.extend(plan.stages.iter().filter_map(|stage| {
                let (step, coder) = (&stage.name, stage.identity.doubtful_key.as_ref()?);
                Some(format!(
                    "Step '{step}': its key coder, {coder}, is not deterministic, so equal keys \
                     may be kept apart."
                ))
            }));
        }
        warnings
    }
}
