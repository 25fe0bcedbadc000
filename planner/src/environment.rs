//! Where steps run: how to start a worker, and what it will be able to do.

use fresnel_proto::pipeline::{self, ArtifactFilePayload, ArtifactInformation};
use fresnel_proto::pipeline::{AnyOfEnvironmentPayload, DockerPayload};
use fresnel_proto::pipeline::{ExternalPayload, ProcessPayload};
use fresnel_proto::urn::artifact::GO_WORKER;
use fresnel_proto::urn::environment::{ANYOF, DOCKER, EXTERNAL, PROCESS};

use crate::Result;
use crate::error::{decode, refuse};
use crate::sdk::Sdk;

/// Real pipelines nest alternatives two deep at most.
const MAX_ANYOF_DEPTH: usize = 16;

const SHA256_OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

#[derive(Debug, Clone, PartialEq)]
pub enum Launch {
    /// Loopback is this too, with the pool inside the client.
    External(ExternalPayload),
    Process(ProcessPayload),
    Docker(DockerPayload),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Environment {
    pub launch: Launch,
    pub sdk: Sdk,
    pub capabilities: Vec<String>,
    pub dependencies: Vec<ArtifactInformation>,
}

impl Environment {
    pub fn resolve(proto: &pipeline::Environment) -> Result<Self> {
        Self::resolve_within(proto, MAX_ANYOF_DEPTH)
    }

    fn resolve_within(proto: &pipeline::Environment, depth: usize) -> Result<Self> {
        let launch = match proto.urn.as_str() {
            EXTERNAL => Launch::External(decode(&proto.payload)?),
            PROCESS => Launch::Process(decode(&proto.payload)?),
            DOCKER => Launch::Docker(decode(&proto.payload)?),
            ANYOF if depth == 0 => refuse!("its environments nest over {MAX_ANYOF_DEPTH} deep"),
            ANYOF => return Self::cheapest_alternative(proto, depth - 1),
            other => refuse!(
                "its environment is of kind '{other}'; use LOOPBACK, EXTERNAL, PROCESS or DOCKER"
            ),
        };
        Ok(Self {
            launch,
            sdk: Sdk::of(&proto.capabilities),
            capabilities: proto.capabilities.clone(),
            dependencies: proto.dependencies.clone(),
        })
    }

    fn cheapest_alternative(proto: &pipeline::Environment, depth: usize) -> Result<Self> {
        let payload: AnyOfEnvironmentPayload = decode(&proto.payload)?;
        let resolved = payload.environments.into_iter().map(|mut alternative| {
            if alternative.capabilities.is_empty() {
                alternative.capabilities = proto.capabilities.clone();
            }
            if alternative.dependencies.is_empty() {
                alternative.dependencies = proto.dependencies.clone();
            }
            Self::resolve_within(&alternative, depth)
        });
        let cost = |resolved: &Result<Self>| match resolved.as_ref().map(|e| &e.launch) {
            Ok(Launch::External(_)) => 0,
            Ok(Launch::Process(_)) => 1,
            Ok(Launch::Docker(_)) => 2,
            Err(_) => 3,
        };
        match resolved.min_by_key(cost) {
            Some(cheapest) => cheapest,
            None => refuse!("its environment is a choice among no alternatives"),
        }
    }

    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|c| c == capability)
    }

    /// Such a client stages an empty file as its worker's binary, which no other pool could run.
    pub fn is_go_loopback(&self) -> bool {
        let is_empty = |binary: &ArtifactInformation| {
            let file = decode::<ArtifactFilePayload>(&binary.type_payload);
            file.is_ok_and(|file| file.sha256 == SHA256_OF_NOTHING)
        };
        let mut binaries = self.dependencies.iter().filter(|d| d.role_urn == GO_WORKER);
        matches!(self.launch, Launch::External(_)) && binaries.any(is_empty)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn is_go_loopback(urn: &str, role: &str, sha256: &str) -> bool {
        let file = ArtifactFilePayload {
            path: "/tmp/worker".to_owned(),
            sha256: sha256.to_owned(),
        };
        let proto = pipeline::Environment {
            urn: urn.to_owned(),
            dependencies: vec![ArtifactInformation {
                role_urn: role.to_owned(),
                type_payload: file.encode_to_vec().into(),
                ..ArtifactInformation::default()
            }],
            ..pipeline::Environment::default()
        };
        Environment::resolve(&proto).unwrap().is_go_loopback()
    }

    #[test]
    fn only_a_pool_with_an_empty_go_binary_is_gos_loopback() {
        assert!(is_go_loopback(EXTERNAL, GO_WORKER, SHA256_OF_NOTHING));
        assert!(!is_go_loopback(EXTERNAL, GO_WORKER, "ab12"));
        assert!(!is_go_loopback(EXTERNAL, "a:file", SHA256_OF_NOTHING));
        assert!(!is_go_loopback(DOCKER, GO_WORKER, SHA256_OF_NOTHING));
    }
}
