"""Opens its client on first use, as a DoFn's module often does."""

import os
import threading

_lock = threading.Lock()
_client: tuple[int, object] | None = None
_opened: list[int] = []


def use() -> tuple[bool, int]:
    """Whether this process has opened the client, and how many it knows of."""
    global _client
    with _lock:
        if _client is None:
            _client = (os.getpid(), (n for n in range(3)))
            _opened.append(os.getpid())
        return _client[0] == os.getpid(), len(_opened)
