//! What a starting worker asks for: its options, its endpoints and its files.

use fresnel_proto::fn_api::provision_service_server::ProvisionService;
use fresnel_proto::fn_api::{GetProvisionInfoRequest, GetProvisionInfoResponse, ProvisionInfo};
use fresnel_proto::job_api::artifact_retrieval_service_server::ArtifactRetrievalService;
use fresnel_proto::job_api::{GetArtifactRequest, GetArtifactResponse};
use fresnel_proto::job_api::{ResolveArtifactsRequest, ResolveArtifactsResponse};
use fresnel_proto::pipeline::ApiServiceDescriptor;
use fresnel_proto::urn::protocol::*;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::io::ReaderStream;
use tonic::{Request, Response, Status};

use super::FnApi;
use super::streams::Outbound;
use crate::worker::{SAMPLING_EXPERIMENT, Service};
use fresnel_planner::Quirk;
use fresnel_planner::options::{Key, given};
use fresnel_storage::artifacts::Content;

/// Well under the 4 MiB that a gRPC client takes by default.
const ARTIFACT_CHUNK_BYTES: usize = 1 << 20;

/// Each with the option that withholds it.
const CAPABILITIES: [(&str, Option<Key>); 3] = [
    (MONITORING_INFO_SHORT_IDS, Some(Key::NoShortIds)),
    (CONTROL_RESPONSE_ELEMENTS_EMBEDDING, Some(Key::NoEmbedding)),
    (MULTIMAP_KEYS_VALUES_SIDE_INPUT, None),
];

#[tonic::async_trait]
impl ProvisionService for FnApi {
    async fn get_provision_info(
        &self,
        request: Request<GetProvisionInfoRequest>,
    ) -> Result<Response<GetProvisionInfoResponse>, Status> {
        let worker = self.directory.caller(&request)?;
        let _call = worker.presence.begin(Service::Provision);
        tokio::select! {
            biased;
            _ = worker.may_have_options.wait() => {}
            () = worker.presence.retired() => return Err(Status::cancelled("the job has ended")),
        }
        let endpoint = Some(ApiServiceDescriptor::at(worker.endpoint()));
        let artifacts = worker.job.artifacts.of(worker.environment_id);
        let is_off = |switch: &Option<Key>| switch.is_some_and(|key| worker.job.options.has(key));
        let capabilities = CAPABILITIES.iter().filter(|(_, switch)| !is_off(switch));
        let mut runner_capabilities: Vec<_> =
            capabilities.map(|(urn, _)| (*urn).to_owned()).collect();
        let mut options = worker.job.options.all.clone();
        if worker.samples_elements() {
            match worker.has(Quirk::SamplesByCapability) {
                true => runner_capabilities.push(DATA_SAMPLING.to_owned()),
                false => given::add_experiment(&mut options, SAMPLING_EXPERIMENT),
            }
        }
        let info = Some(ProvisionInfo {
            pipeline_options: Some(options),
            logging_endpoint: endpoint.clone(),
            artifact_endpoint: endpoint.clone(),
            control_endpoint: endpoint,
            dependencies: artifacts.map(|a| a.information.clone()).collect(),
            runner_capabilities,
            ..ProvisionInfo::default()
        });
        Ok(Response::new(GetProvisionInfoResponse { info }))
    }
}

#[tonic::async_trait]
impl ArtifactRetrievalService for FnApi {
    type GetArtifactStream = Outbound<GetArtifactResponse>;

    /// They were resolved when they were staged.
    async fn resolve_artifacts(
        &self,
        request: Request<ResolveArtifactsRequest>,
    ) -> Result<Response<ResolveArtifactsResponse>, Status> {
        let replacements = request.into_inner().artifacts;
        Ok(Response::new(ResolveArtifactsResponse { replacements }))
    }

    /// The request is only ever compared with the worker's own list, and never read as a path.
    async fn get_artifact(
        &self,
        request: Request<GetArtifactRequest>,
    ) -> Result<Response<Self::GetArtifactStream>, Status> {
        let worker = self.directory.caller(&request)?;
        let wanted = request.into_inner().artifact.unwrap_or_default();
        let artifact = worker.job.artifacts.of(worker.environment_id).find(|a| {
            a.information.type_urn == wanted.type_urn
                && a.information.type_payload == wanted.type_payload
        });
        let chunks = match artifact.map(|artifact| artifact.content.clone()) {
            None => return Err(Status::not_found("the worker has no such artifact")),
            Some(Content::Embedded(bytes)) => {
                let chunks = bytes.chunks(ARTIFACT_CHUNK_BYTES);
                let chunks: Vec<_> = chunks.map(|chunk| Ok(bytes.slice_ref(chunk))).collect();
                stream::iter(chunks).boxed()
            }
            Some(Content::File(path)) => {
                let file = tokio::fs::File::open(path).await?;
                ReaderStream::with_capacity(file, ARTIFACT_CHUNK_BYTES).boxed()
            }
        };
        let chunks = chunks.map_ok(|data| GetArtifactResponse { data });
        Ok(Response::new(chunks.map_err(Status::from).boxed()))
    }
}
