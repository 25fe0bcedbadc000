//! What in a job is not likely to work on another server.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fresnel_planner::{Environment, Launch};
use fresnel_proto::pipeline::Pipeline;

use crate::{Remote, host_and_port};
use fresnel_planner::options::JobOptions;

pub fn warnings(remote: &Remote, pipeline: &Pipeline, options: &JobOptions) -> Vec<String> {
    let Remote { name, host, .. } = remote;
    let environments = pipeline.components.iter();
    let environments = environments.flat_map(|c| c.environments.values());
    let elsewhere = environments.filter(|_| !is_this_machine(host));
    let warnings = elsewhere.filter_map(|proto| match Environment::resolve(proto).ok()?.launch {
        Launch::External(pool) => {
            let address = pool.endpoint?.url;
            is_this_machine(&host_and_port(&address)?.0).then(|| {
                format!(
                    "The job's workers are on loopback, at {address}, and '{name}' is on {host}. \
                     Each of its hosts will look for them on itself. Use DOCKER or PROCESS \
                     workers, unless each host has a pool there."
                )
            })
        }
        Launch::Process(process) => Some(format!(
            "The worker command '{}' must exist on each host of '{name}'.",
            process.command
        )),
        Launch::Docker(container) => {
            container.container_image.starts_with("localhost").then(|| {
                let image = container.container_image;
                format!("The image '{image}' must be on each host of '{name}', or in a registry.")
            })
        }
    });
    let mut warnings: BTreeSet<String> = warnings.collect();
    let local = options.local_only().join(", ");
    if !local.is_empty() {
        warnings.insert(format!(
            "These options have no effect on '{name}', unless it is another Fresnel: {local}."
        ));
    }
    warnings.into_iter().collect()
}

pub fn is_this_machine(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

#[cfg(test)]
mod tests {
    use fresnel_proto::pipeline::{self, ApiServiceDescriptor, ExternalPayload};
    use fresnel_proto::urn::environment::EXTERNAL;
    use prost::Message;

    use super::*;

    #[test]
    fn loopback_workers_are_a_warning_only_for_a_server_on_another_host() {
        let pool = ExternalPayload {
            endpoint: Some(ApiServiceDescriptor::at("localhost:5000")),
            ..ExternalPayload::default()
        };
        let environment = pipeline::Environment {
            urn: EXTERNAL.to_owned(),
            payload: pool.encode_to_vec().into(),
            ..Default::default()
        };
        let mut pipeline = Pipeline::default();
        let components = pipeline.components.get_or_insert_default();
        components.environments.insert("e".to_owned(), environment);
        let on = |remote: &str| warnings(&remote.parse().unwrap(), &pipeline, &Default::default());
        assert!(on("a=cluster.test:8099")[0].contains("on loopback, at localhost:5000"));
        assert!(on("a=127.0.0.1:8099").is_empty());
    }
}
