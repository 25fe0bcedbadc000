//! The control, data and state streams.

use std::pin::pin;
use std::sync::Arc;

use fresnel_proto::fn_api::beam_fn_control_server::BeamFnControl;
use fresnel_proto::fn_api::beam_fn_data_server::BeamFnData;
use fresnel_proto::fn_api::beam_fn_state_server::BeamFnState;
use fresnel_proto::fn_api::state_response::ErrorReason;
use fresnel_proto::fn_api::{Elements, InstructionRequest, InstructionResponse};
use fresnel_proto::fn_api::{GetProcessBundleDescriptorRequest, ProcessBundleDescriptor};
use fresnel_proto::fn_api::{StateRequest, StateResponse};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, future};
use tokio_stream::wrappers::{ReceiverStream, UnboundedReceiverStream};
use tonic::{Request, Response, Status, Streaming};

use super::FnApi;
use crate::worker::{Service, Worker};
use fresnel_planner::options::Topic;

pub(super) type Outbound<T> = BoxStream<'static, Result<T, Status>>;

/// What a worker sends on a stream, until the stream breaks or the runner is done with the worker.
/// The call counts as open for as long as the result lives.
pub(super) fn inbound<T>(
    worker: &Worker,
    service: Service,
    request: Request<Streaming<T>>,
) -> impl Stream<Item = T> + use<T> {
    let call = worker.presence.begin(service);
    let messages = request.into_inner().take_until(worker.presence.retired());
    messages.scan(call, |_, message| future::ready(message.ok()))
}

fn second_stream(worker: &Worker) -> Status {
    Status::already_exists(format!("the worker '{}' has this stream open", worker.id))
}

#[tonic::async_trait]
impl BeamFnControl for FnApi {
    type ControlStream = Outbound<InstructionRequest>;

    async fn control(
        &self,
        request: Request<Streaming<InstructionResponse>>,
    ) -> Result<Response<Self::ControlStream>, Status> {
        let worker = self.directory.caller(&request)?;
        let requests = worker.take_control_stream();
        let requests = requests.ok_or_else(|| second_stream(&worker))?;
        let responses = inbound(&worker, Service::Control, request);
        tokio::spawn(responses.for_each(move |response| {
            worker.handle_response(response);
            future::ready(())
        }));
        let requests = UnboundedReceiverStream::new(requests);
        Ok(Response::new(requests.map(Ok).boxed()))
    }

    async fn get_process_bundle_descriptor(
        &self,
        request: Request<GetProcessBundleDescriptorRequest>,
    ) -> Result<Response<ProcessBundleDescriptor>, Status> {
        let id = &request.get_ref().process_bundle_descriptor_id;
        let descriptor = self.directory.caller(&request)?.descriptor(id);
        let unknown = || Status::not_found(format!("the job has no descriptor '{id}'"));
        descriptor.map(Response::new).ok_or_else(unknown)
    }
}

#[tonic::async_trait]
impl BeamFnData for FnApi {
    type DataStream = Outbound<Elements>;

    async fn data(
        &self,
        request: Request<Streaming<Elements>>,
    ) -> Result<Response<Self::DataStream>, Status> {
        let worker = self.directory.caller(&request)?;
        let input = worker.take_data_stream();
        let input = input.ok_or_else(|| second_stream(&worker))?;
        let output = inbound(&worker, Service::Data, request);
        let reader = tokio::spawn(async move {
            let mut output = pin!(output);
            while let Some(elements) = output.next().await {
                worker.handle_elements(elements).await;
            }
        });
        let input = ReceiverStream::new(input).take_until(reader);
        Ok(Response::new(input.map(Ok).boxed()))
    }
}

#[tonic::async_trait]
impl BeamFnState for FnApi {
    type StateStream = Outbound<StateResponse>;

    /// Each request is answered as it is read, by the task that writes the answers.
    async fn state(
        &self,
        request: Request<Streaming<StateRequest>>,
    ) -> Result<Response<Self::StateStream>, Status> {
        let worker = self.directory.caller(&request)?;
        let requests = inbound(&worker, Service::State, request);
        let answers = requests.map(move |request| Ok(answer(&worker, request)));
        Ok(Response::new(answers.boxed()))
    }
}

fn answer(worker: &Arc<Worker>, request: StateRequest) -> StateResponse {
    let mut response = StateResponse::default();
    let state = worker.state_of(&request.instruction_id);
    match state.map(|state| state.serve(&request)) {
        Some(Ok(answer)) => response.response = Some(answer),
        Some(Err(error)) => response.error = error.to_string(),
        None => {
            response.error = "the bundle has ended".to_owned();
            response.set_error_reason(ErrorReason::Cancelled);
        }
    }
    worker.job.debug(Topic::State, || {
        format!("{request:?}\nanswer: {response:?}")
    });
    response.id = request.id;
    response
}
