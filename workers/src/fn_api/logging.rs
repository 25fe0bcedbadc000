//! Passes a worker's logs to its job, and to the server's own log.

use std::time::{Duration, Instant, SystemTime};

use fresnel_planner::{Launch, Quirk};
use fresnel_proto::fn_api::beam_fn_logging_server::BeamFnLogging;
use fresnel_proto::fn_api::log_entry::{List, severity::Enum as Severity};
use fresnel_proto::fn_api::{LogControl, LogEntry};
use futures_util::{StreamExt, future};
use tonic::{Request, Response, Status, Streaming};

use super::FnApi;
use super::streams::{Outbound, inbound};
use crate::job::Notice;
use crate::log::{Level, Log, MAX_LOG_BYTES};
use crate::worker::{Service, Worker};
use fresnel_coordinator::abridge;

/// For each worker. Those over it are counted, and not kept.
const MAX_LOGS_PER_SECOND: usize = 10_000;

/// At the end of every job Java logs an error as it closes its own data stream, and Go a warning
/// as it closes its state stream.
fn is_hanging_up(entry: &LogEntry) -> bool {
    entry.trace.contains("CANCELLED: Multiplexer hanging up")
        || entry.message.starts_with("StateChannel[") && entry.message.ends_with("].read: closed")
}

/// Go's loopback worker takes over its client's logger. So what the client prints of the job's
/// messages comes back as logs, and would go round for ever if those were messages too.
fn is_echo(entry: &LogEntry) -> bool {
    let after_time = entry
        .message
        .strip_prefix("(time=")
        .and_then(|rest| rest.split_once(')'));
    after_time.is_some_and(|(_, rest)| rest.starts_with("(id="))
}

#[tonic::async_trait]
impl BeamFnLogging for FnApi {
    type LoggingStream = Outbound<LogControl>;

    async fn logging(
        &self,
        request: Request<Streaming<List>>,
    ) -> Result<Response<Self::LoggingStream>, Status> {
        let worker = self.directory.caller(&request)?;
        let lists = inbound(&worker, Service::Logging, request);
        let mut limit = RateLimit::default();
        let nothing = lists.filter_map(move |list| {
            let mut logs: Vec<Log> = limit.renew(Instant::now()).into_iter().collect();
            let entries = list.log_entries.into_iter();
            for entry in entries.filter(|entry| !is_echo(entry) && limit.take()) {
                let log = log_of(entry, &worker);
                print(&log, &worker);
                logs.push(log);
            }
            if !logs.is_empty() {
                (worker.job.notify)(Notice::Logs(logs));
            }
            future::ready(None)
        });
        Ok(Response::new(nothing.boxed()))
    }
}

fn log_of(entry: LogEntry, worker: &Worker) -> Log {
    let level = match entry.severity() {
        _ if is_hanging_up(&entry) => Level::Debug,
        Severity::Trace | Severity::Debug => Level::Debug,
        Severity::Unspecified | Severity::Info | Severity::Notice => Level::Info,
        Severity::Warn => Level::Warn,
        Severity::Error | Severity::Critical => Level::Error,
    };
    let text = match entry.trace.is_empty() {
        true => entry.message,
        false => format!("{}\n{}", entry.message, entry.trace),
    };
    let time = entry.timestamp.and_then(|time| time.try_into().ok());
    Log {
        time: time.unwrap_or_else(SystemTime::now),
        level,
        step: worker.job.plan.step_names.get(&entry.transform_id).cloned(),
        text: abridge(text, MAX_LOG_BYTES),
    }
}

/// Java's and Go's loopback workers send their client's logs here, and print them nowhere else.
/// Other workers' logs reach their user as job messages.
fn print(log: &Log, worker: &Worker) {
    let environment = worker.environment();
    let is_only_copy =
        matches!(environment.launch, Launch::External(_)) && !worker.has(Quirk::PrintsItsLogs);
    let (worker, step, text) = (&worker.id, &log.step, &log.text);
    match log.level {
        Level::Error if is_only_copy => tracing::error!(worker, step, "{text}"),
        Level::Warn if is_only_copy => tracing::warn!(worker, step, "{text}"),
        Level::Info if is_only_copy => tracing::info!(worker, step, "{text}"),
        _ => tracing::debug!(worker, step, "{text}"),
    }
}

#[derive(Default)]
struct RateLimit {
    since: Option<Instant>,
    offered: usize,
}

impl RateLimit {
    /// Once a second starts afresh, and says what the last second lost.
    fn renew(&mut self, now: Instant) -> Option<Log> {
        if self
            .since
            .is_some_and(|since| now - since < Duration::from_secs(1))
        {
            return None;
        }
        self.since = Some(now);
        let lost = std::mem::take(&mut self.offered).saturating_sub(MAX_LOGS_PER_SECOND);
        let text =
            format!("{lost} logs were dropped: the limit is {MAX_LOGS_PER_SECOND} a second.");
        (lost > 0).then(|| Log::warning(None, text))
    }

    fn take(&mut self) -> bool {
        self.offered += 1;
        self.offered <= MAX_LOGS_PER_SECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_over_the_rate_are_dropped_and_then_counted() {
        let (mut limit, start) = (RateLimit::default(), Instant::now());
        assert!(limit.renew(start).is_none());
        let kept = (0..MAX_LOGS_PER_SECOND + 7).filter(|_| limit.take());
        assert_eq!(kept.count(), MAX_LOGS_PER_SECOND);
        let notice = limit.renew(start + Duration::from_secs(1)).unwrap();
        assert!(notice.text.starts_with("7 logs"));
        assert!(limit.take());
    }
}
