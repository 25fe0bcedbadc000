"""Passes an open file along the line between a worker and the submitting process."""

import contextlib
import os
import socket
from collections.abc import Iterator
from multiprocessing.connection import Connection


def send_file(line: Connection, file: int) -> None:
    with _socket_of(line) as carrier:
        socket.send_fds(carrier, [b"\0"], [file])


def receive_file(line: Connection) -> int:
    with _socket_of(line) as carrier:
        _, files, _, _ = socket.recv_fds(carrier, 1, 1)
    if not files:
        raise EOFError
    return files[0]


@contextlib.contextmanager
def _socket_of(line: Connection) -> Iterator[socket.socket]:
    with socket.socket(fileno=os.dup(line.fileno())) as carrier:
        # `socket.setdefaulttimeout` would make the line non-blocking too.
        carrier.setblocking(True)
        yield carrier
