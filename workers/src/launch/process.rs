//! A worker that is a child process, in a process group of its own.

use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use fresnel_platform::ProcessGroup;
use fresnel_proto::pipeline::ProcessPayload;
use futures_util::{FutureExt, StreamExt, future};
use tokio::io::AsyncRead;
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::tail::Tail;
use super::{Stop, await_exit, boot_arguments, loss, options_file};
use crate::worker::{Worker, lock};

/// A process that hangs up is usually about to exit, and its status says more.
const DYING: Duration = Duration::from_millis(500);

/// Between SIGTERM and SIGKILL. Python's boot program passes the first on to its worker, which is in
/// another group.
const STOPPING: Duration = Duration::from_millis(500);

pub async fn run(
    payload: &ProcessPayload,
    worker: &Worker,
    stop: impl Future<Output = Stop>,
) -> Result<(), String> {
    let name = &payload.command;
    worker.callers.set(Vec::new()).ok();
    let folder = fresnel_platform::temporary_folder("fresnel-worker-")
        .map_err(|error| format!("a folder for the worker's files cannot be made: {error}"))?;
    let mut command = Command::new(name);
    command.args(boot_arguments(worker)).envs(&payload.env);
    command.arg(format!("--semi_persist_dir={}", folder.path().display()));
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, group) = ProcessGroup::spawn(command.kill_on_drop(true))
        .map_err(|error| format!("the worker command '{name}' cannot be run: {error}"))?;
    let tail = Mutex::new(Tail::default());
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let output = future::join(copy(stdout, &tail, worker), copy(stderr, &tail, worker));
    let output = output.shared();
    let life = async {
        let status = tokio::select! {
            biased;
            stop = stop => {
                await_exit(worker, stop, child.wait()).await;
                return Ok(());
            }
            status = child.wait() => status,
            how = loss(worker) => timeout(DYING, child.wait()).await.map_err(|_| how)?,
        };
        Err(match status {
            Ok(status) => format!("ended before its job did ({status})"),
            Err(error) => format!("cannot be watched: {error}"),
        })
    };
    // A turn that has begun must last until the process is dead.
    let options = options_file::reserve(worker).shared();
    let ending = tokio::select! {
        ending = life => ending,
        never = options.clone().then(|()| future::pending()) => never,
        never = output.clone().then(|_| future::pending()) => never,
    };
    if child.id().is_some() && group.ask_to_stop() {
        timeout(STOPPING, child.wait()).await.ok();
    }
    drop(group);
    child.kill().await.ok();
    drop(options);
    timeout(DYING, output).await.ok();
    ending.map_err(|how| format!("the worker command '{name}' {how}{}", lock(&tail)))
}

async fn copy(pipe: Option<impl AsyncRead + Unpin>, tail: &Mutex<Tail>, worker: &Worker) {
    let Some(mut chunks) = pipe.map(ReaderStream::new) else {
        return;
    };
    while let Some(Ok(chunk)) = chunks.next().await {
        let text = String::from_utf8_lossy(&chunk);
        tracing::info!(worker = worker.id, "{}", text.trim_end());
        lock(tail).push(&chunk);
    }
}
