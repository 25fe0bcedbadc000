//! A worker's life, from start to stop. Each kind of environment is one file, and promises that
//! nothing it started is left when it returns.

mod docker;
mod external;
mod options_file;
mod process;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use fresnel_coordinator::Stop;
use fresnel_planner::{Launch, Quirk};
use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::fn_api::FnApi;
use crate::worker::{Service, Worker};

/// What a container in Docker's virtual machine calls the machine outside.
const DOCKER_VM_HOST: &str = "host.docker.internal";

/// A boot program asks for its provisioning before it does anything slow.
const FIRST_CALL: Duration = Duration::from_secs(30);

/// A process may then have to wait until those of other jobs have started.
const TURN: Duration = Duration::from_secs(3600);

/// After that it may have packages to build.
const CONTROL_CALL: Duration = Duration::from_secs(1800);

/// A worker that closes its data stream usually has an error to report first.
const LAST_WORDS: Duration = Duration::from_secs(2);

const TEARDOWN: Duration = Duration::from_secs(60);
const LEAVING: Duration = Duration::from_millis(500);

/// A Go worker has nothing to tear down, and never exits by itself.
const GO_LAST_LOGS: Duration = Duration::from_millis(50);

/// For a worker that logs on after its job has ended. Java closes its log stream after a second of
/// silence, and prints a stack trace if that is cut off.
const LAST_LOGS: Duration = Duration::from_secs(3);

/// Returns why the worker was lost, unless it was told to stop.
pub async fn supervise(
    api: FnApi,
    worker: Arc<Worker>,
    stop: oneshot::Receiver<Stop>,
) -> Result<(), String> {
    let listing = api.directory.list(worker.clone());
    let stop = async { stop.await.unwrap_or(Stop::Now) };
    let launch = &worker.environment().launch;
    if !matches!(launch, Launch::Process(_)) {
        worker.may_have_options.set(()).ok();
    }
    let ending = match launch {
        Launch::External(pool) => external::run(pool, &worker, stop).await,
        Launch::Process(command) => process::run(command, &worker, stop).await,
        Launch::Docker(container) => docker::run(container, &api, &worker, stop).await,
    };
    let environment = worker.environment();
    if ending.is_ok() && (worker.has(Quirk::SignalsTeardownByData) || environment.is_go_loopback())
    {
        let logged = worker
            .presence
            .until(|calls| !calls.is_open(Service::Logging));
        let farewell = timeout(LAST_LOGS, logged).map(|_| drop(listing));
        api.leaving.spawn(farewell);
        return Ok(());
    }
    ending.inspect_err(|cause| drop(worker.loss.set(cause.clone())))
}

/// Ends when the worker's streams show that it is lost, and says how, as the end of a sentence.
async fn loss(worker: &Worker) -> String {
    let presence = &worker.presence;
    let called =
        presence.until(|c| c.has_begun(Service::Provision) || c.has_begun(Service::Control));
    let connected = || presence.until(|calls| calls.has_begun(Service::Control));
    if timeout(FIRST_CALL, called).await.is_err() {
        let (endpoint, seconds) = (worker.endpoint(), FIRST_CALL.as_secs());
        return format!("did not call the runner at {endpoint} within {seconds} s");
    }
    tokio::select! {
        _ = worker.may_have_options.wait() => {}
        () = connected() => {}
        () = sleep(TURN) => {
            let seconds = TURN.as_secs();
            return format!("waited {seconds} s for other jobs' workers to start in this folder");
        }
    }
    if timeout(CONTROL_CALL, connected()).await.is_err() {
        return format!("did not connect within {} s", CONTROL_CALL.as_secs());
    }
    let data_closed = async {
        presence
            .until(|calls| calls.has_closed(Service::Data))
            .await;
        sleep(LAST_WORDS).await;
    };
    tokio::select! {
        () = presence.until(|calls| calls.has_closed(Service::Control)) => {}
        () = data_closed => {}
    }
    "hung up while the job was running".to_owned()
}

/// Waits for a worker that has been dismissed, for as long as the way that its job ended allows.
async fn await_leaving<T>(worker: &Worker, stop: Stop, leaving: impl Future<Output = T>) {
    let out_of_patience = async {
        if stop == Stop::AfterTeardown {
            timeout(TEARDOWN, worker.job.hurry.cancelled()).await.ok();
        }
        sleep(LEAVING).await;
    };
    tokio::select! {
        _ = leaving => {}
        () = out_of_patience => {}
    }
}

/// Dismisses a worker that the runner started, and gives it time to exit. One that never connected
/// has nothing to tear down.
async fn await_exit<T>(worker: &Worker, stop: Stop, exit: impl Future<Output = T>) {
    worker.dismiss();
    if worker.presence.has_begun(Service::Control) {
        let logged = worker
            .presence
            .until(|calls| !calls.is_open(Service::Logging));
        match worker.has(Quirk::NeverExits) {
            true => await_leaving(worker, stop, sleep(GO_LAST_LOGS)).await,
            false => await_leaving(worker, stop, exit.then(|_| logged)).await,
        }
    }
}

/// What Beam's boot programs take.
fn boot_arguments(worker: &Worker) -> Vec<String> {
    let services = ["provision", "control", "logging", "artifact"];
    let endpoints = services.map(|name| format!("--{name}_endpoint={}", worker.endpoint()));
    let id = format!("--id={}", worker.id);
    [id].into_iter().chain(endpoints).collect()
}
