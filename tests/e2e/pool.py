"""Python's external worker pool, which prints its port once it listens.

It is on loopback, unless its argument is another address.
"""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from apache_beam.portability.api import beam_fn_api_pb2_grpc as rpc
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer


@contextmanager
def serving_pool(host: str = "127.0.0.1") -> Iterator[int]:
    server = grpc.server(ThreadPoolExecutor())
    pool = BeamFnExternalWorkerPoolServicer()
    rpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    port = server.add_insecure_port(f"{host}:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(None)


def main() -> None:
    with serving_pool(*sys.argv[1:]) as port:
        print(port, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
