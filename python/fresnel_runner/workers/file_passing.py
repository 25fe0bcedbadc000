"""Passes an open file over a worker's connection to the submitting process."""

import contextlib
import os
import socket
from collections.abc import Iterator
from multiprocessing.connection import Connection


def send_file(connection: Connection, file: int) -> None:
    with _socket_of(connection) as duplicate:
        socket.send_fds(duplicate, [b"\0"], [file])


def receive_file(connection: Connection) -> int:
    with _socket_of(connection) as duplicate:
        _, files, _, _ = socket.recv_fds(duplicate, 1, 1)
    if not files:
        raise EOFError
    return files[0]


@contextlib.contextmanager
def _socket_of(connection: Connection) -> Iterator[socket.socket]:
    with socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        # `socket.setdefaulttimeout` would make the connection non-blocking too.
        duplicate.setblocking(True)
        yield duplicate
