//! Cancels a job through Flink's own REST API. Beam's job server for Flink only stops waiting for a
//! job that it is told to cancel, and calls that CANCELLED.

use std::time::Duration;

use prost_types::Struct;
use serde_json::Value;
use ureq::Agent;

use crate::advice::is_this_machine;
use crate::host_and_port;
use fresnel_planner::options::given;

/// Only Flink's job server has this option.
pub const MASTER: &str = "flink_master";

/// Flink shows a job's options, and this one tells the job from others of its name.
pub const MARK: &str = "handoff_id";

const DEFAULT_PORT: u16 = 8081;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

const ENDS: [&str; 3] = ["CANCELED", "FAILED", "FINISHED"];

/// Every method waits for the network.
#[derive(Clone)]
pub struct Cluster {
    agent: Agent,
    address: String,
    name: Option<String>,
    mark: Option<String>,
}

impl Cluster {
    /// `options` are the job's, as the job server at `host` has filled them in.
    pub fn of(options: &Struct, host: &str) -> Result<Self, String> {
        let master = given::text(options, MASTER).unwrap_or_default();
        if ["", "[auto]", "[local]"].contains(&master.as_str()) {
            return Err("it runs Flink inside itself, where only its own exit stops a job".into());
        }
        let master = master.trim_start_matches("http://").trim_end_matches('/');
        let (named, port) = host_and_port(master).unwrap_or((master.to_owned(), DEFAULT_PORT));
        let host = if is_this_machine(&named) {
            host
        } else {
            &named
        };
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        Ok(Self {
            agent: config.timeout_global(Some(REQUEST_TIMEOUT)).build().into(),
            address: format!("http://{host}:{port}"),
            name: given::text(options, "job_name"),
            mark: given::text(options, MARK),
        })
    }

    fn unreachable(&self, error: impl std::fmt::Display) -> String {
        format!("Flink at {} cannot be asked ({error})", self.address)
    }

    fn get(&self, path: &str) -> Result<Value, String> {
        let reply = self.agent.get(format!("{}{path}", self.address)).call();
        let text = reply.and_then(|reply| reply.into_body().read_to_string());
        let text = text.map_err(|error| self.unreachable(error))?;
        serde_json::from_str(&text).map_err(|error| self.unreachable(error))
    }

    /// The job's path in the API. Absent until the job server has submitted it, and once it has ended.
    pub fn find_job(&self) -> Result<Option<String>, String> {
        let overview = self.get("/jobs/overview")?;
        let mut found = Vec::new();
        for job in overview["jobs"].as_array().into_iter().flatten() {
            let path = format!("/jobs/{}", job["jid"].as_str().unwrap_or_default());
            // Flink has no options to show while it sets a job up.
            let has_mark = |mark: &String| {
                let config = self.get(&format!("{path}/config"));
                config.is_ok_and(|config| config.to_string().contains(mark))
            };
            let is_named = self.name.iter().all(|name| job["name"] == **name);
            if !has_ended(job) && is_named && self.mark.iter().all(has_mark) {
                found.push(path);
            }
        }
        match found.len() {
            0 | 1 => Ok(found.pop()),
            _ => Err(format!("several jobs at {} have its name", self.address)),
        }
    }

    pub fn cancel(&self, job: &str) -> Result<(), String> {
        let request = self
            .agent
            .patch(format!("{}{job}?mode=cancel", self.address));
        let asked = request.send_empty();
        asked.map(drop).map_err(|error| self.unreachable(error))
    }
}

fn has_ended(job: &Value) -> bool {
    ENDS.iter().any(|end| job["state"] == *end)
}
