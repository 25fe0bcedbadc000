"""Calls to a server from another account on the machine."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

NOBODY = 65534

OPEN_AS_NOBODY = f"""
import os, socket, sys
os.setuid({NOBODY})
link = socket.socket(fileno=int(sys.argv[1]))
while link.recv(1):
    with socket.socket() as unconnected:
        socket.send_fds(link, [b"."], [unconnected.fileno()])
"""


def can_be_nobody() -> bool:
    return os.geteuid() == 0


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
    source.close()


@contextmanager
def through_nobody(port: int) -> Iterator[int]:
    """A loopback port whose connections go on to `port` by sockets that nobody owns."""
    link, far_end = socket.socketpair()
    command = [sys.executable, "-c", OPEN_AS_NOBODY, str(far_end.fileno())]
    maker = subprocess.Popen(command, pass_fds=[far_end.fileno()])
    listener = socket.create_server(("127.0.0.1", 0))

    def relay() -> None:
        with suppress(OSError):
            while True:
                inner = listener.accept()[0]
                link.send(b".")
                outer = socket.socket(fileno=socket.recv_fds(link, 1, 1)[1][0])
                outer.connect(("127.0.0.1", port))
                for ends in (inner, outer), (outer, inner):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()

    threading.Thread(target=relay, daemon=True).start()
    with maker, far_end, link, listener:
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
