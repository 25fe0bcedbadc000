"""A process worker: provisions itself, fetches its artifacts, and runs Python's SDK.

Artifacts land in the folder `$STAGED`, each under the name that it was staged with.
With `$OPTIONS_COPY` it writes the options file as Beam's do, and copies it there.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
from apache_beam.portability.api import (
    beam_artifact_api_pb2,
    beam_artifact_api_pb2_grpc,
    beam_provision_api_pb2,
    beam_provision_api_pb2_grpc,
    beam_runner_api_pb2,
)
from google.protobuf import json_format

Metadata = list[tuple[str, str]]


def fetch_artifacts(info: beam_provision_api_pb2.ProvisionInfo, me: Metadata) -> None:
    any_size = [("grpc.max_receive_message_length", -1)]
    channel = grpc.insecure_channel(info.artifact_endpoint.url, any_size)
    service = beam_artifact_api_pb2_grpc.ArtifactRetrievalServiceStub(channel)
    wanted = beam_artifact_api_pb2.ResolveArtifactsRequest(artifacts=info.dependencies)
    for artifact in service.ResolveArtifacts(wanted, metadata=me).replacements:
        role = beam_runner_api_pb2.ArtifactStagingToRolePayload.FromString(
            artifact.role_payload
        )
        request = beam_artifact_api_pb2.GetArtifactRequest(artifact=artifact)
        chunks = [reply.data for reply in service.GetArtifact(request, metadata=me)]
        Path(os.environ["STAGED"], role.staged_name).write_bytes(b"".join(chunks))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--id", type=lambda given: given.strip("'"))  # Prism quotes it.
    parser.add_argument("--provision_endpoint")
    flags, _ = parser.parse_known_args()
    me = [("worker_id", flags.id)]
    channel = grpc.insecure_channel(flags.provision_endpoint)
    service = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
    request = beam_provision_api_pb2.GetProvisionInfoRequest()
    info = service.GetProvisionInfo(request, metadata=me).info
    if info.dependencies:
        fetch_artifacts(info, me)
    if copy := os.environ.get("OPTIONS_COPY"):
        Path("pipeline_options.json").write_text("{}")
        shutil.copy("pipeline_options.json", copy)
    os.environ.update(
        WORKER_ID=flags.id,
        CONTROL_API_SERVICE_DESCRIPTOR=str(info.control_endpoint),
        LOGGING_API_SERVICE_DESCRIPTOR=str(info.logging_endpoint),
        PIPELINE_OPTIONS=json.dumps(json_format.MessageToDict(info.pipeline_options)),
        RUNNER_CAPABILITIES=" ".join(info.runner_capabilities),
    )
    # The SDK reads WORKER_ID as it is imported.
    main = "apache_beam.runners.worker.sdk_worker_main"
    command = [sys.executable, "-m", main]
    if sys.platform == "win32":
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


if __name__ == "__main__":
    main()
