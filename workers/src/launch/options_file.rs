//! Beam's boot programs pass a job's options to its worker through one file in their working folder.
//! That folder is the server's, so that a pipeline's relative paths work. So environments take turns
//! at the file, from when a worker asks for the options to when it has connected.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::{FutureExt, future};
use tokio::sync::{MutexGuard, OnceCell, oneshot};
use tokio::time::sleep;

use crate::worker::{Service, Worker, lock};

const NAME: &str = "pipeline_options.json";

const LONG_WAIT: Duration = Duration::from_secs(30);

static QUEUE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// A job's id, and the number of one of its environments.
type Owner = (String, usize);

/// The workers of one environment have the same options, and so share its turn.
static TURNS: Mutex<BTreeMap<Owner, Weak<OnceCell<Turn>>>> = Mutex::new(BTreeMap::new());

struct Turn {
    /// A file that was there already is someone else's, such as Prism's, and stays.
    has_made_file: bool,
    /// Against other servers that run in this folder.
    _folder: Option<File>,
    _place: MutexGuard<'static, ()>,
}

impl Turn {
    async fn take() -> Self {
        let place = QUEUE.lock().await;
        // The runtime would wait for a blocking task of its own before the server could exit.
        let (locked, folder) = oneshot::channel();
        let locking = move || locked.send(fresnel_platform::lock_folder(Path::new(".")).ok());
        std::thread::Builder::new().spawn(locking).ok();
        let folder = folder.await.ok().flatten();
        // A boot program would make it readable by all, but leaves the rights of one that is there.
        let made = fresnel_platform::private_file().create_new(true).open(NAME);
        fresnel_platform::make_file_private(Path::new(NAME)).ok();
        Self {
            has_made_file: made.is_ok(),
            _folder: folder,
            _place: place,
        }
    }

    fn shared_by(worker: &Worker) -> Arc<OnceCell<Self>> {
        let mut turns = lock(&TURNS);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let key = (worker.job.id.clone(), worker.environment_id.0);
        let shared = turns.entry(key).or_default();
        let turn = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&turn);
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.has_made_file {
            std::fs::remove_file(NAME).ok();
        }
    }
}

/// Lets the worker have its options once it may use the file, and ends when it has read them.
pub async fn reserve(worker: &Worker) {
    let presence = &worker.presence;
    presence.until(|c| c.has_begun(Service::Provision)).await;
    let turn = Turn::shared_by(worker);
    let explain = sleep(LONG_WAIT).then(|()| {
        let text = format!(
            "a worker waits until another job's has started, since Beam's boot programs pass \
             every job's options through the one file {NAME}"
        );
        worker.job.warn(None, text);
        future::pending()
    });
    tokio::select! {
        _ = turn.get_or_init(Turn::take) => {}
        () = explain => {}
    }
    worker.may_have_options.set(()).ok();
    presence.until(|c| c.has_begun(Service::Control)).await;
}
