//! The ElementManager: supervises a job's stages and environments, and is its one commit point.
//! Its work is for each bundle, never for each element.
//!
//! This file does the talking. [`Schedule`] decides whose turn it is and when the job is over.

pub(crate) mod clock;
mod cuts;
mod holds;
mod ledger;
mod messages;
mod observe;
mod retries;
mod running;
mod schedule;
mod slots;
mod start;
mod strict;
mod work;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use fresnel_engine::stage::{Figure, Signal, StageId, Work, WorkId};
use fresnel_engine::time::ProcessingTime;
use fresnel_planner::EnvironmentId;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join, join_all};

use self::cuts::Cuts;
pub(crate) use self::cuts::{Goal, Handover};
pub(crate) use self::messages::*;
pub(crate) use self::observe::Observe;
use self::running::Running;
use self::schedule::{Errands, Schedule, Verdict};
pub(crate) use self::start::Start;
use self::strict::Strictness;
use crate::debug::Topic;
use crate::environment::{Environment, Stop};
use crate::failure::Failure;
use crate::job::{Ending, JobContext, News};
use crate::metrics::{DROPPED, RUNNER, Reading};
use crate::observation::{Activity, Observation};
use crate::stage::{Input, Stage};

const PANICKED: &str = "Fresnel itself has a fault; the server's log has the details";

pub(crate) struct ElementManager {
    job: Arc<JobContext>,
    schedule: Schedule,
    running: Running,
    cuts: Cuts,
    strictness: Option<Strictness>,
    activities: Vec<Activity>,
    /// How many bundles of each stage have been aborted.
    aborts: Vec<u64>,
    /// Empty once the job is ending, which lets the stages stop.
    stages: Vec<Addr<Stage>>,
    environments: Vec<Addr<Environment>>,
    alarm: Option<(ProcessingTime, SpawnHandle)>,
    /// The stage of each bundle that is being finalized.
    finalizing: Vec<StageId>,
    /// The timer families that the user has been told the job waits for.
    told_of_timers: BTreeSet<(StageId, usize)>,
    /// Present once the job is ending.
    last_seen: Option<Shared<BoxFuture<'static, Observation>>>,
}

impl ElementManager {
    pub fn start_job(job: Arc<JobContext>, start: Start) -> Addr<Self> {
        Self::create(|context| {
            let (manager, wall) = (context.address(), clock::wall());
            let stages = start.machines.into_iter().enumerate();
            let start_stage =
                |(id, machine)| Stage::start_for(StageId(id), &job, machine, manager.clone());
            let ids = (0..job.plan.environments.len()).map(EnvironmentId);
            let start_environment = |id| Environment::new(id, job.clone(), manager.clone()).start();
            let mut running = Running::new(job.clone());
            if start.position.is_some_and(|position| position.is_draining) {
                running.drain(WorkId(0));
            }
            Self {
                stages: stages.map(start_stage).collect(),
                activities: start
                    .counts
                    .iter()
                    .map(|c| Activity::new(*c, wall))
                    .collect(),
                aborts: vec![0; job.plan.stages.len()],
                environments: ids.map(start_environment).collect(),
                schedule: Schedule::new(&job, start.position, wall),
                running,
                cuts: Cuts::default(),
                strictness: job.options.strict_seed.map(Strictness::new),
                job,
                alarm: None,
                finalizing: Vec::new(),
                told_of_timers: BTreeSet::new(),
                last_seen: None,
            }
        })
    }

    fn is_ending(&self) -> bool {
        self.last_seen.is_some()
    }

    /// Sends every turn that is due, and ends the job if it is over. Each handler ends with this.
    fn advance(&mut self, context: &mut Context<Self>) {
        if self.is_ending() {
            return;
        }
        if let Some(ending) = self.cuts.ending.take_if(|_| self.finalizing.is_empty()) {
            return self.end(ending, context);
        }
        let wall = clock::wall();
        let stages = &self.stages;
        let send = |stage: StageId, turn| stages[stage.0].do_send(turn);
        let errands = Errands {
            pause: self.cuts.pause(),
            is_asking: !self.finalizing.is_empty() || self.cuts.is_busy(),
            wants_checkpoint: self.cuts.has_finalizers(),
        };
        match self.schedule.advance(wall, errands, send) {
            Verdict::Continue { .. } if self.take_cut(context) => self.advance(context),
            Verdict::Continue { wake_at } => self.set_alarm(wake_at, wall, context),
            Verdict::AwaitsCheckpoint => {
                self.cuts.want_checkpoint();
                self.advance(context);
            }
            Verdict::Done if self.running.is_draining() => self.end(Ending::Drained, context),
            Verdict::Done => self.end(Ending::Done, context),
            Verdict::Stuck(failure) => self.end(Ending::Failed(failure), context),
        }
    }

    /// An alarm that rings too early does no harm, so one is replaced only by an earlier one.
    fn set_alarm(
        &mut self,
        at: Option<ProcessingTime>,
        wall: ProcessingTime,
        context: &mut Context<Self>,
    ) {
        let Some(at) = at.filter(|at| self.alarm.is_none_or(|(set, _)| *at < set)) else {
            return;
        };
        if let Some((_, alarm)) = self.alarm.take() {
            context.cancel_future(alarm);
        }
        let delay = Duration::from_millis(at.millis_since(wall).max(0) as u64);
        let alarm = context.run_later(delay, |manager, context| {
            manager.alarm = None;
            manager.advance(context);
        });
        self.alarm = Some((at, alarm));
    }

    fn fail(&mut self, stage: StageId, cause: impl ToString, context: &mut Context<Self>) {
        let failure = Failure::new(&self.job.plan.stages[stage.0].steps, cause.to_string());
        self.end(Ending::Failed(failure), context);
    }

    /// The job hears of its end only once its workers have stopped.
    fn end(&mut self, ending: Ending, context: &mut Context<Self>) {
        if let Ending::Cancelled(_) = ending {
            self.job.hurry.cancel();
        }
        if self.is_ending() {
            return;
        }
        for stage in BTreeSet::from_iter(&self.finalizing) {
            let step = &self.job.plan.stages[stage.0].name;
            let text = format!(
                "A bundle of '{step}' committed, but the job stopped before its finalization had ended."
            );
            tracing::warn!(job = self.job.id, "{text}");
            self.job.warn(Some(step), text);
        }
        let observed = self.observe().boxed().shared();
        self.last_seen = Some(observed.clone());
        self.stages.clear();
        let stop = match ending {
            Ending::Done | Ending::Drained => Stop::AfterTeardown,
            Ending::Updated if self.running.is_empty() => Stop::AfterTeardown,
            _ => Stop::Now,
        };
        self.running.abort();
        self.cuts = Cuts::default();
        let stopped = join_all(self.environments.iter().map(|e| e.send(stop)));
        let ended = join(observed, stopped).into_actor(self);
        context.spawn(ended.map(|(observation, _), manager, context| {
            manager.job.job.do_send(News::Ended(ending, observation));
            manager.environments.clear();
            context.stop();
        }));
    }
}

impl Actor for ElementManager {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let interval = self.job.checkpoint_interval();
        for stage in (0..self.stages.len()).map(StageId) {
            let strict = self
                .strictness
                .as_ref()
                .map(|s| Signal::Strict(s.seed_for(stage)));
            for signal in strict
                .into_iter()
                .chain(interval.map(|_| Signal::Checkpointing))
            {
                self.schedule.send(stage, Input::Signal(signal));
            }
        }
        if let Some(interval) = interval {
            self.checkpoint_every(interval, context);
        }
        self.advance(context);
    }
}

/// Environments stop their workers when they are dropped, so a panic here leaves nothing behind.
impl Drop for ElementManager {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let ending = Ending::Failed(Failure::new(&[], PANICKED));
            self.job
                .job
                .do_send(News::Ended(ending, Default::default()));
        }
    }
}

impl Handler<Report> for ElementManager {
    type Result = ();

    fn handle(&mut self, report: Report, context: &mut Context<Self>) {
        let Report { stage, grant, .. } = report;
        let (status, started) = match report.result {
            _ if self.is_ending() => return,
            Ok(answer) => answer,
            Err(error) => return self.fail(stage, error, context),
        };
        let (before, activity) = (self.schedule.status(stage), &mut self.activities[stage.0]);
        activity.note_status(before, &status, clock::wall());
        let step = &self.job.plan.stages[stage.0].name;
        let (input, output) = (status.input_watermark, status.output_watermark);
        if (input, output) != (before.input_watermark, before.output_watermark) {
            let reason = status.hold.reason;
            let text = || format!("'{step}': input at {input}, output at {output}, as {reason}");
            self.job.debug(Topic::Watermarks, text);
        }
        if let Some((id, started)) = grant.zip(started.as_ref()) {
            activity.note_start(id, started.elements(), clock::wall());
        }
        let dropped = [
            status.dropped - before.dropped,
            status.dropped_timers - before.dropped_timers,
        ];
        for (name, count) in DROPPED
            .into_iter()
            .zip(dropped)
            .filter(|(_, count)| *count > 0)
        {
            let count = Reading::of_runner([step, RUNNER, name], Figure::Count(count));
            self.job.job.do_send(News::Committed(None, vec![count]));
        }
        if let Some(family) = status.awaited_timer
            && self.told_of_timers.insert((stage, family))
        {
            let timer = &self.job.plan.stages[stage.0].timer_names()[family];
            let text = format!(
                "Step '{step}' keeps an expired window open for its timer '{timer}', which was set \
                 again. It goes on for as long as it sets itself and its key has state."
            );
            self.job.warn(Some(step), text);
        }
        self.schedule
            .report(stage, status, grant, started.is_some());
        match grant.zip(started) {
            Some((id, Started::Work(Work::Bundle(bundle)))) => {
                self.start_bundle(id, stage, bundle, context);
            }
            Some((id, Started::Work(Work::Task(task)))) => {
                self.start_task(id, stage, task, context.address());
            }
            Some((_, Started::Done(commit))) => self.commit(commit, context),
            None => {}
        }
        self.advance(context);
    }
}

impl Handler<Progress> for ElementManager {
    type Result = ();

    fn handle(&mut self, progress: Progress, _: &mut Context<Self>) {
        let Progress { id, metrics, .. } = progress;
        if let Some(stage) = self.schedule.stage_running(id) {
            let room = self.schedule.room(stage, progress.has_idle_worker);
            self.running.consider_split(id, room, &metrics);
            self.job.job.do_send(News::Attempted(id, metrics));
        }
    }
}

impl Handler<Returned> for ElementManager {
    type Result = ();

    fn handle(&mut self, Returned(id, split): Returned, context: &mut Context<Self>) {
        if let Some(stage) = self.schedule.stage_running(id) {
            self.schedule.send(stage, Input::Split(id, split));
            self.advance(context);
        }
    }
}

impl Handler<WorkerLost> for ElementManager {
    type Result = ();

    fn handle(&mut self, WorkerLost(environment, cause): WorkerLost, context: &mut Context<Self>) {
        if !self.cuts.is_suspending {
            let failure = Failure::new(&self.running.steps_in(environment), cause);
            self.end(Ending::Failed(failure), context);
        }
    }
}

impl Handler<Drain> for ElementManager {
    type Result = ();

    fn handle(&mut self, _: Drain, context: &mut Context<Self>) {
        self.running.drain(self.schedule.next_work());
        for stage in (0..self.stages.len()).map(StageId) {
            self.schedule.send(stage, Input::Signal(Signal::Drain));
        }
        self.advance(context);
    }
}

impl Handler<End> for ElementManager {
    type Result = ();

    fn handle(&mut self, End(ending): End, context: &mut Context<Self>) {
        self.end(ending, context);
    }
}
