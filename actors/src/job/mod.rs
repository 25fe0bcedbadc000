//! The actor that stands for one job, from Prepare until the server forgets it. It owns what
//! clients read: the state, the journal and the metrics.

mod context;
mod handle;
mod journal;
mod launch;
mod run;

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use actix::prelude::*;
use bytes::Bytes;
use fresnel_engine::stage::WorkId;
use fresnel_planner::{Outline, Plan};
use fresnel_proto::job_api::MetricResults;
use fresnel_proto::pipeline::MonitoringInfo;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::context::JobContext;
use self::handle::{ErrandFn, Particulars};
pub use self::handle::{Gone, JobHandle};
use self::journal::Journal;
pub use self::journal::{Entry, Level, Log, Transition};
pub use self::launch::Predecessor;
pub use crate::failure::{Failure, abridge};
use crate::manager::{self, ElementManager};
use crate::metrics::{JobMetrics, Reading};
use crate::observation::Observation;
use crate::options::JobOptions;
use crate::registry::{JobEnded, JobRegistry};
use crate::remote::{Handoff, Wish};
use crate::runtime::Runtime;
pub use fresnel_proto::job_api::job_state::Enum as JobState;
use fresnel_storage::artifacts::Artifacts;
use fresnel_storage::{JobFolder, Record};

/// A client that has neither run nor cancelled its job by now has gone away.
const PREPARED_JOB_LIFETIME: Duration = Duration::from_secs(3600);

/// A larger pipeline is let go when its job ends.
pub const MAX_KEPT_PIPELINE_BYTES: usize = 1 << 20;

pub struct Submission {
    pub name: String,
    /// Encoded, as `GetPipeline` returns it.
    pub pipeline: Bytes,
    pub options: JobOptions,
    pub outline: Outline,
    pub destination: Destination,
    /// Present if the job was running when a server stopped.
    pub resumed: Option<(Record, JobFolder)>,
}

#[derive(Clone)]
pub enum Destination {
    Here(Arc<Plan>, Option<Predecessor>),
    Remote(Handoff),
}

struct Prepared {
    destination: Destination,
    artifacts: Artifacts,
    resumed: Option<Record>,
}

enum Phase {
    Prepared(Box<Prepared>),
    /// With what is to be done once it has started.
    Starting(Vec<Box<ErrandFn>>),
    Running(Addr<ElementManager>, Arc<Plan>),
    Remote(mpsc::UnboundedSender<Wish>),
    Ended,
}

pub struct Job {
    id: String,
    name: String,
    created: SystemTime,
    /// Present while a restarted server would resume it.
    folder: Option<Arc<JobFolder>>,
    /// Set off when it ends or is suspended.
    stopped: CancellationToken,
    pipeline: Option<Bytes>,
    options: Arc<JobOptions>,
    runtime: Arc<Runtime>,
    registry: Addr<JobRegistry>,
    phase: Phase,
    journal: Journal,
    /// Holds the latest transition, and is touched by every entry of the journal.
    latest: watch::Sender<Transition>,
    metrics: JobMetrics,
    /// Empty until the job has ended.
    last_seen: Arc<Observation>,
    outline_bytes: usize,
    breach: Option<Failure>,
    expiry: Option<SpawnHandle>,
}

#[derive(Debug, Clone)]
pub(crate) enum Ending {
    Done,
    Drained,
    Updated,
    /// It has no last state, and goes on when a server is next started.
    Suspended,
    /// With a reason, unless the job's own user asked for it.
    Cancelled(Option<String>),
    Failed(Failure),
}

/// What a job hears from the actors and tasks under it.
#[derive(Message)]
#[rtype("()")]
pub(crate) enum News {
    Logs(Vec<Log>),
    /// The totals so far of a bundle that is running.
    Attempted(WorkId, Vec<Reading>),
    Committed(Option<WorkId>, Vec<Reading>),
    /// Asks for the totals of all that has been committed so far.
    SaveMetrics(oneshot::Sender<Vec<MonitoringInfo>>),
    /// Of pedantic mode.
    Breach(Failure),
    /// From the server that it was handed to.
    RemoteState(JobState),
    RemoteMetrics(MetricResults),
    /// It would not cancel or drain the job.
    RemoteRefusal(String),
    /// Its workers have stopped.
    Ended(Ending, Observation),
}

impl Job {
    pub(crate) fn prepare(
        submission: Submission,
        runtime: Arc<Runtime>,
        registry: Addr<JobRegistry>,
    ) -> JobHandle {
        let (record, folder) = submission.resumed.unzip();
        let (id, created) = match &record {
            Some(record) => {
                let created = UNIX_EPOCH + Duration::from_millis(record.created_millis);
                (record.id.clone(), created)
            }
            None => {
                let random = uuid::Uuid::new_v4().simple().to_string();
                (format!("job-{}", &random[..12]), SystemTime::now())
            }
        };
        let stopped = CancellationToken::new();
        let first = Transition::now(JobState::Stopped, None);
        let (latest, watcher) = watch::channel(first.clone());
        let options = Arc::new(submission.options);
        let arbiter = runtime.arbiter().clone();
        let job = Self {
            id: id.clone(),
            name: submission.name.clone(),
            created,
            folder: folder.map(Arc::new),
            stopped: stopped.clone(),
            pipeline: Some(submission.pipeline),
            options: options.clone(),
            runtime,
            registry,
            phase: Phase::Prepared(Box::new(Prepared {
                destination: submission.destination,
                artifacts: Artifacts::default(),
                resumed: record,
            })),
            journal: Journal::new(first),
            latest,
            metrics: JobMetrics::default(),
            last_seen: Arc::default(),
            outline_bytes: submission.outline.size(),
            breach: None,
            expiry: None,
        };
        let address = Self::start_in_arbiter(&arbiter, |_| job);
        JobHandle::from(Particulars {
            id,
            name: submission.name,
            created,
            options,
            outline: submission.outline,
            address,
            latest: watcher,
            stopped,
        })
    }

    fn state(&self) -> JobState {
        self.latest.borrow().state
    }

    fn enter(&mut self, state: JobState, failure: Option<Failure>) {
        let transition = Transition::now(state, failure);
        self.journal.add_transition(transition.clone());
        self.latest.send_replace(transition);
    }

    fn cancel(&mut self, reason: Option<String>, context: &mut Context<Self>) {
        match &self.phase {
            Phase::Prepared(_) => return self.end(Ending::Cancelled(reason), context),
            Phase::Running(manager, _) => {
                self.folder.iter().for_each(|folder| folder.forget());
                manager.do_send(manager::End(Ending::Cancelled(reason)));
            }
            Phase::Remote(wishes) => drop(wishes.send(Wish::Cancel(reason))),
            Phase::Starting(_) | Phase::Ended => return,
        }
        if self.state() != JobState::Cancelling {
            self.enter(JobState::Cancelling, None);
        }
    }

    fn drain(&mut self, context: &mut Context<Self>) {
        match &self.phase {
            Phase::Prepared(_) => self.end(Ending::Drained, context),
            Phase::Running(manager, _) if self.state() == JobState::Running => {
                manager.do_send(manager::Drain);
                self.enter(JobState::Draining, None);
            }
            Phase::Remote(wishes) => drop(wishes.send(Wish::Drain)),
            _ => {}
        }
    }

    /// Cancels a job that a restarted server could not resume.
    fn suspend(&mut self, reason: String, context: &mut Context<Self>) {
        let can_resume = self.folder.is_some() && self.state() != JobState::Cancelling;
        match &self.phase {
            Phase::Running(manager, _) if can_resume => manager.do_send(manager::Goal::Suspend),
            Phase::Remote(_) if can_resume => self.end(Ending::Suspended, context),
            _ => self.cancel(Some(reason), context),
        }
    }

    fn log(&mut self, logs: Vec<Log>) {
        logs.into_iter().for_each(|log| self.journal.add_log(log));
        self.latest.send_modify(|_| {});
    }

    fn end(&mut self, ending: Ending, context: &mut Context<Self>) {
        if let Phase::Ended = std::mem::replace(&mut self.phase, Phase::Ended) {
            return;
        }
        let _on_leaving = self.stopped.clone().drop_guard();
        let (state, failure) = match ending {
            Ending::Suspended => {
                let text = "The server is stopping. It will take the job up again when it starts.";
                return self.log(vec![Log::warning(None, text.to_owned())]);
            }
            Ending::Updated => (JobState::Updated, None),
            Ending::Done => (JobState::Done, None),
            Ending::Drained => (JobState::Drained, None),
            Ending::Cancelled(why) => (JobState::Cancelled, why.map(|why| Failure::new(&[], why))),
            Ending::Failed(failure) => (JobState::Failed, Some(failure)),
        };
        // The client shows the failure. Python also prints this log, and would show it twice.
        let step = failure.as_ref().and_then(|f| f.steps.first());
        tracing::info!(
            job = self.id,
            state = state.as_str_name(),
            step,
            "job ended"
        );
        self.pipeline
            .take_if(|pipeline| pipeline.len() > MAX_KEPT_PIPELINE_BYTES);
        self.stop_expiry(context);
        self.registry
            .do_send(JobEnded(self.id.clone(), self.size()));
        self.enter(state, failure);
    }

    /// About how much memory the job keeps once it has ended.
    fn size(&self) -> usize {
        self.pipeline.as_ref().map_or(0, Bytes::len)
            + prost::Message::encoded_len(&self.options.all)
            + self.outline_bytes
            + self.journal.size()
            + self.metrics.size()
            + self.last_seen.size()
    }

    fn stop_expiry(&mut self, context: &mut Context<Self>) {
        if let Some(timer) = self.expiry.take() {
            context.cancel_future(timer);
        }
    }
}

impl Actor for Job {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.expiry = Some(context.run_later(PREPARED_JOB_LIFETIME, |job, context| {
            job.expiry = None;
            let reason = "The job was prepared an hour ago and never run.";
            job.cancel(Some(reason.to_owned()), context);
        }));
    }
}

/// After a panic, the job's workers must still stop, and the server must not count it as active.
impl Drop for Job {
    fn drop(&mut self) {
        self.stopped.cancel();
        if let Phase::Running(manager, _) = &self.phase {
            manager.do_send(manager::End(Ending::Cancelled(None)));
        }
        if !matches!(self.phase, Phase::Ended) {
            self.registry.do_send(JobEnded(self.id.clone(), 0));
        }
    }
}

impl Handler<News> for Job {
    type Result = ();

    fn handle(&mut self, news: News, context: &mut Context<Self>) {
        match news {
            // A client stops reading at the last state, so nothing may follow it.
            News::Logs(_) if matches!(self.phase, Phase::Ended) => {}
            News::Logs(logs) => self.log(logs),
            News::SaveMetrics(reply) => drop(reply.send(self.metrics.save())),
            News::Breach(failure) => {
                if let Phase::Running(manager, _) = &self.phase {
                    manager.do_send(manager::End(Ending::Failed(failure.clone())));
                }
                self.breach.get_or_insert(failure);
            }
            News::RemoteState(state) => {
                let is_stale = [state, JobState::Cancelling].contains(&self.state());
                if matches!(self.phase, Phase::Remote(_)) && !is_stale {
                    self.enter(state, None);
                }
            }
            News::RemoteRefusal(_) if !matches!(self.phase, Phase::Remote(_)) => {}
            News::RemoteRefusal(text) => {
                tracing::warn!(job = self.id, "{text}");
                self.log(vec![Log::warning(None, text)]);
                if self.state() == JobState::Cancelling {
                    self.enter(JobState::Running, None);
                }
            }
            News::RemoteMetrics(results) => self.metrics.relay(results),
            News::Attempted(bundle, readings) => self.metrics.attempt(bundle, readings),
            News::Committed(bundle, readings) => self.metrics.commit(bundle, &readings),
            News::Ended(ending, observation) => {
                self.last_seen = Arc::new(Observation {
                    memory: Default::default(),
                    ..observation
                });
                // The last bundle's breach may reach the ElementManager after that has finished.
                let breach = self
                    .breach
                    .take()
                    .filter(|_| matches!(ending, Ending::Done));
                self.end(breach.map_or(ending, Ending::Failed), context);
            }
        }
    }
}

impl Transition {
    fn now(state: JobState, failure: Option<Failure>) -> Self {
        Self {
            time: SystemTime::now(),
            state,
            failure: failure.map(Arc::new),
        }
    }
}
