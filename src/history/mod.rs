//! Job history: what the dashboard showed of each job, kept in the state folder for after a restart.

mod entry;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fresnel_actors::job::{JobHandle, JobState, Transition};
use fresnel_proto::job_api::MetricResults;
use fresnel_storage::StateDir;
use prost::Message;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::TaskTracker;

use self::entry::Entry;
use crate::view::{Job, JobSummary};
pub use fresnel_storage::history::Part;
use fresnel_storage::history::{Database, Error};

/// Most jobs have ended by the first, and so are written once.
const FIRST_WRITE: Duration = Duration::from_secs(1);
const WRITE_INTERVAL: Duration = Duration::from_secs(15);

/// Without a state folder it keeps nothing. A fault here is logged, and never fails a job.
#[derive(Clone)]
pub struct History {
    state: Option<StateDir>,
    database: Arc<Mutex<Option<Database>>>,
    keepers: TaskTracker,
    io: Handle,
}

impl History {
    pub fn new(state: Option<StateDir>, io: Handle) -> Self {
        Self {
            state,
            database: Arc::default(),
            keepers: TaskTracker::new(),
            io,
        }
    }

    /// The database is opened by its first use, so it costs a server nothing at its start.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, Error> + Send + 'static,
    ) -> Option<T> {
        let (state, database) = (self.state.clone()?, self.database.clone());
        let done = self.io.spawn_blocking(move || {
            let mut slot = database.lock().unwrap_or_else(PoisonError::into_inner);
            let opened = slot
                .take()
                .map_or_else(|| Database::open(&state, entry::cut_off), Ok);
            let result = opened.and_then(|database| work(slot.insert(database)));
            let folder = state.path().display();
            let warn = |error| tracing::warn!("the history in {folder} cannot be used: {error}");
            result.map_err(warn).ok()
        });
        done.await.ok()?
    }

    /// Writes the job down from time to time, and when it stops.
    pub fn keep(&self, job: JobHandle) {
        if self.state.is_none() {
            return;
        }
        let history = self.clone();
        let kept = async move {
            let mut wait = FIRST_WRITE;
            while timeout(wait, job.stopped()).await.is_err() {
                if job.latest().state != JobState::Stopped {
                    history.write(&job).await;
                    wait = WRITE_INTERVAL;
                }
            }
            history.write(&job).await;
            // Until its end was written, a restart would have run it again.
            job.close_folder().await.ok();
        };
        self.keepers.spawn_on(kept, &self.io);
    }

    async fn write(&self, job: &JobHandle) {
        if let Ok(entry) = Entry::of(job).await {
            self.with(move |database| database.write(&entry.render()?))
                .await;
        }
    }

    /// Waits until the jobs that have stopped are written, or until `deadline`.
    pub async fn flush(&self, deadline: Instant) {
        self.keepers.close();
        if timeout_at(deadline, self.keepers.wait()).await.is_err() {
            let jobs = self.keepers.len();
            tracing::warn!(jobs, "no time was left to write some jobs to the history");
        }
    }

    /// The jobs that have ended, on any server that shares the folder.
    pub async fn summaries(&self) -> Vec<JobSummary> {
        let parts = self.with(|database| database.summaries()).await;
        let parts = parts.unwrap_or_default().into_iter();
        parts
            .flat_map(|json| serde_json::from_slice(&json))
            .collect()
    }

    /// Of a job that has ended.
    pub async fn part(&self, job: &str, part: Part) -> Option<Vec<u8>> {
        let job = job.to_owned();
        self.with(move |database| database.part(&job, part)).await?
    }

    pub async fn last_transition(&self, job: &str) -> Option<Transition> {
        let job: Job = serde_json::from_slice(&self.part(job, Part::Job).await?).ok()?;
        job.last_transition()
    }

    pub async fn metrics(&self, job: &str) -> Option<MetricResults> {
        MetricResults::decode(&self.part(job, Part::Results).await?[..]).ok()
    }
}
