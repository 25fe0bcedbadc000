//! The threads and services that all jobs share.

use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use actix::{Arbiter, ArbiterHandle};
use fresnel_engine::segment::Governor;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::admission::Admission;
use crate::worker::Switchboard;
use fresnel_storage::StateDir;

/// The choices that the server's user has made.
#[derive(Debug, Clone)]
pub struct Settings {
    /// `host:port`, where workers on this machine reach the Fn API.
    pub endpoint: String,
    /// Whether it listens on every interface.
    pub is_everywhere: bool,
    /// The network that containers join.
    pub docker_network: String,
    /// Whether there is a dashboard, for which stages sample their input.
    pub is_observed: bool,
    pub state: Option<StateDir>,
    pub admission: Admission,
}

pub struct Runtime {
    pub(crate) settings: Settings,
    governor: Governor,
    pub(crate) switchboard: Switchboard,
    /// Each waits for the last logs of a worker whose job has ended.
    pub(crate) farewells: TaskTracker,
    pub(crate) cores: usize,
    /// Runs gRPC, and the tasks that drive bundles and watch workers.
    pub(crate) io: Handle,
    /// Runs the engine's own tasks, such as grouping.
    pub(crate) compute: rayon::ThreadPool,
    arbiters: Vec<ArbiterHandle>,
    next_arbiter: AtomicUsize,
}

impl Runtime {
    /// Must be called inside an actix system, which stops the arbiters when it stops.
    pub fn new(settings: Settings, governor: Governor, io: Handle) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let compute = rayon::ThreadPoolBuilder::new()
            .num_threads(cores)
            .thread_name(|index| format!("compute-{index}"))
            // Without a handler a panic ends the process. The task's job hears of it from a guard.
            .panic_handler(drop)
            .build()
            .map_err(io::Error::other)?;
        Ok(Self {
            settings,
            governor,
            switchboard: Switchboard::default(),
            farewells: TaskTracker::new(),
            cores,
            io,
            compute,
            // Actors work for each bundle, and waking a second thread costs more than most turns.
            arbiters: (0..cores.div_ceil(2))
                .map(|_| Arbiter::new().handle())
                .collect(),
            next_arbiter: AtomicUsize::new(0),
        })
    }

    pub fn endpoint(&self) -> &str {
        &self.settings.endpoint
    }

    pub fn admission(&self) -> &Admission {
        &self.settings.admission
    }

    pub fn governor(&self) -> &Governor {
        &self.governor
    }

    /// Ends once the workers of the jobs that have ended have all hung up.
    pub async fn workers_gone(&self) {
        self.farewells.close();
        self.farewells.wait().await;
    }

    /// Does work that waits for the disk, away from the actors.
    pub(crate) fn blocking<T, F>(&self, work: F) -> impl Future<Output = io::Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> io::Result<T> + Send + 'static,
    {
        let done = self.io.spawn_blocking(work);
        async { done.await? }
    }

    /// Each call gives the next arbiter in turn.
    pub(crate) fn arbiter(&self) -> &ArbiterHandle {
        let turn = self.next_arbiter.fetch_add(1, Ordering::Relaxed);
        &self.arbiters[turn % self.arbiters.len()]
    }
}
