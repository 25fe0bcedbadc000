"""The messages between the fork server and its client: a verb, a number, some files."""

import socket
import struct

MESSAGE = struct.Struct("=Bq")

FORK = 1
"""Comes with the worker's connection, output and error. The reply is its process id."""
END = 2
"""Comes with a process id. The reply is its exit status."""


def receive(peer: socket.socket) -> tuple[int, int, list[int]]:
    message, files, _, _ = socket.recv_fds(peer, MESSAGE.size, 3, socket.MSG_WAITALL)
    if len(message) < MESSAGE.size:
        raise EOFError
    verb, number = MESSAGE.unpack(message)
    return verb, number, files
