//! The runner's end of one SDK worker. The gRPC tasks, the drivers of its bundles and its launcher
//! all share it, so that data and state requests never wait in an actor's mailbox.

mod bundle_streams;
mod directory;
mod presence;
mod readings;
mod report;
mod sampling;
mod state;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use fresnel_planner::{Environment, EnvironmentId, Program, Quirk};
use fresnel_proto::fn_api::instruction_request::Request;
use fresnel_proto::fn_api::instruction_response::Response;
use fresnel_proto::fn_api::{Elements, InstructionRequest, InstructionResponse};
use fresnel_proto::fn_api::{ProcessBundleDescriptor, RegisterRequest};
use tokio::sync::{SetOnce, mpsc, oneshot};

pub use self::bundle_streams::{BundleStreams, Output};
pub use self::directory::WorkerDirectory;
pub use self::presence::{Presence, Service};
use self::readings::MetricNames;
pub use self::sampling::EXPERIMENT as SAMPLING_EXPERIMENT;
pub use self::state::BundleState;
use crate::admission::{Allowed, Peer};
use crate::job::JobContext;
use fresnel_planner::options::Topic;

/// An instruction's id, which goes on the wire in decimal.
pub type Instruction = u64;

pub struct Worker {
    pub id: String,
    pub job: Arc<JobContext>,
    pub environment_id: EnvironmentId,
    pub presence: Presence,
    /// Why it was lost, from just before it is retired.
    pub loss: OnceLock<String>,
    /// Who may call as this worker, beside those whom the server admits. Its id shows in `ps`, and
    /// so proves nothing. The launcher sets this as soon as it knows.
    pub callers: SetOnce<Vec<Allowed>>,
    /// Its request for its options is not answered before this is set. A process waits its turn.
    pub may_have_options: SetOnce<()>,
    /// Set by a launcher whose worker cannot reach the server's usual address.
    endpoint: OnceLock<String>,
    /// Bounded, so that a bundle's input is read only as fast as the worker takes it.
    data: mpsc::Sender<Elements>,
    instructions: Mutex<Instructions>,
    metric_names: Mutex<MetricNames>,
    introduced: Mutex<HashSet<String>>,
    samples_elements: OnceLock<bool>,
    asked_for_samples: Mutex<sampling::Asked>,
}

struct Instructions {
    /// Dropping it ends the control stream, which tells the worker to exit.
    control: Option<mpsc::UnboundedSender<InstructionRequest>>,
    /// What the control and data streams send, until they connect and take these.
    unsent_control: Option<mpsc::UnboundedReceiver<InstructionRequest>>,
    unsent_data: Option<mpsc::Receiver<Elements>>,
    last_instruction: Instruction,
    replies: HashMap<Instruction, oneshot::Sender<InstructionResponse>>,
    bundles: HashMap<Instruction, (mpsc::Sender<Output>, Arc<BundleState>)>,
}

/// A panic elsewhere has already failed the job, and must not spread to whoever locks next.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Worker {
    pub fn new(id: String, job: Arc<JobContext>, environment_id: EnvironmentId) -> Self {
        let (control, unsent_control) = mpsc::unbounded_channel();
        let (data, unsent_data) = mpsc::channel(2);
        Self {
            id,
            job,
            environment_id,
            presence: Presence::default(),
            loss: OnceLock::new(),
            callers: SetOnce::new(),
            may_have_options: SetOnce::new(),
            endpoint: OnceLock::new(),
            data,
            instructions: Mutex::new(Instructions {
                control: Some(control),
                unsent_control: Some(unsent_control),
                unsent_data: Some(unsent_data),
                last_instruction: 0,
                replies: HashMap::new(),
                bundles: HashMap::new(),
            }),
            metric_names: Mutex::default(),
            introduced: Mutex::default(),
            samples_elements: OnceLock::new(),
            asked_for_samples: Mutex::default(),
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.job.plan.environments[self.environment_id.0]
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.environment().sdk.has(quirk)
    }

    pub async fn may_be(&self, peer: &Peer) -> bool {
        tokio::select! {
            callers = self.callers.wait() => callers.iter().any(|allowed| allowed.covers(peer)),
            () = self.presence.retired() => false,
        }
    }

    /// The port of the server's usual address.
    pub fn port(&self) -> &str {
        let usual = &self.job.settings.endpoint;
        usual.rsplit(':').next().unwrap_or_default()
    }

    pub fn endpoint(&self) -> &str {
        let usual = &self.job.settings.endpoint;
        self.endpoint.get().unwrap_or(usual)
    }

    pub fn set_endpoint(&self, endpoint: String) {
        self.endpoint.get_or_init(|| endpoint);
    }

    pub fn descriptor(&self, id: &str) -> Option<ProcessBundleDescriptor> {
        let mut programs = self.job.plan.stages.iter().flat_map(|s| &s.programs);
        let program = programs.find(|program| program.id() == id)?;
        Some(self.describe(program))
    }

    fn describe(&self, program: &Program) -> ProcessBundleDescriptor {
        let mut descriptor = program.descriptor(self.endpoint());
        if self.samples_elements() && !self.has(Quirk::SamplesByCapability) {
            program.window_samples(&mut descriptor);
        }
        descriptor
    }

    /// Sends a program ahead of its first bundle, which saves the worker a call to fetch it.
    pub fn introduce(&self, program: &Program) {
        let mut introduced = lock(&self.introduced);
        if !self.has(Quirk::IgnoresRegistration) && introduced.insert(program.id().to_owned()) {
            let process_bundle_descriptor = vec![self.describe(program)];
            let request = RegisterRequest {
                process_bundle_descriptor,
            };
            drop(self.ask(Request::Register(request)));
        }
    }

    /// How many bundles it has.
    pub fn load(&self) -> usize {
        lock(&self.instructions).bundles.len()
    }

    /// Sends a request now, and returns the reply to come: a response, or the worker's error text.
    /// If the worker dies there is no reply, since its launcher knows better what to report.
    pub fn ask(&self, request: Request) -> impl Future<Output = Reply> + use<> {
        let instruction = lock(&self.instructions).next_instruction();
        self.ask_as(instruction, request)
    }

    fn ask_as(&self, id: Instruction, request: Request) -> impl Future<Output = Reply> + use<> {
        let topic = match request {
            Request::ProcessBundleSplit(_) => Topic::Splits,
            Request::ProcessBundleProgress(_) | Request::MonitoringInfos(_) => Topic::Metrics,
            _ => Topic::Control,
        };
        self.job.debug(topic, || {
            format!("to {}, instruction {id}: {request:?}", self.id)
        });
        let (reply, answer) = oneshot::channel::<InstructionResponse>();
        let mut instructions = lock(&self.instructions);
        instructions.replies.insert(id, reply);
        if let Some(control) = &instructions.control {
            let request = InstructionRequest {
                instruction_id: id.to_string(),
                request: Some(request),
            };
            control.send(request).ok();
        }
        async move {
            match answer.await {
                Ok(answer) if answer.error.is_empty() => Ok(answer.response),
                Ok(answer) => Err(answer.error),
                Err(_) => std::future::pending().await,
            }
        }
    }

    pub fn take_control_stream(&self) -> Option<mpsc::UnboundedReceiver<InstructionRequest>> {
        lock(&self.instructions).unsent_control.take()
    }

    pub fn take_data_stream(&self) -> Option<mpsc::Receiver<Elements>> {
        lock(&self.instructions).unsent_data.take()
    }

    pub fn handle_response(&self, response: InstructionResponse) {
        if let Some(Response::HarnessMonitoringInfos(infos)) = &response.response
            && let Some(json) = infos.monitoring_data.get(report::REPORT)
        {
            return self.take_report(json);
        }
        let topic = match response.response {
            Some(Response::ProcessBundleSplit(_)) => Topic::Splits,
            Some(Response::ProcessBundleProgress(_) | Response::MonitoringInfos(_)) => {
                Topic::Metrics
            }
            _ => Topic::Control,
        };
        self.job
            .debug(topic, || format!("from {}: {response:?}", self.id));
        let id = response.instruction_id.parse().ok();
        match id.and_then(|id| lock(&self.instructions).replies.remove(&id)) {
            Some(reply) => drop(reply.send(response)),
            None => self.job.tolerate(&[], || {
                let id = &response.instruction_id;
                format!("the worker answered the instruction {id:?}, which awaits no answer.")
            }),
        }
    }

    /// Waits while the bundle's driver is behind. Output for a bundle that has ended is dropped.
    pub async fn handle_elements(&self, elements: Elements) {
        for output in Output::all(elements) {
            let id = output.instruction().parse().ok();
            let streams =
                id.and_then(|id| Some(lock(&self.instructions).bundles.get(&id)?.0.clone()));
            match streams {
                Some(streams) => drop(streams.send(output).await),
                None if id.is_some_and(|id| id <= lock(&self.instructions).last_instruction) => {}
                None => self.job.tolerate(&[], || {
                    let id = output.instruction();
                    format!("the worker wrote to the instruction {id:?}, which it was never sent.")
                }),
            }
        }
    }

    pub fn state_of(&self, instruction: &str) -> Option<Arc<BundleState>> {
        let id = instruction.parse().ok()?;
        Some(lock(&self.instructions).bundles.get(&id)?.1.clone())
    }

    /// Ends the control stream cleanly, on which a worker tears down its DoFns and exits.
    pub fn dismiss(&self) {
        lock(&self.instructions).control = None;
    }
}

pub type Reply = Result<Option<Response>, String>;

impl Instructions {
    fn next_instruction(&mut self) -> Instruction {
        self.last_instruction += 1;
        self.last_instruction
    }
}
