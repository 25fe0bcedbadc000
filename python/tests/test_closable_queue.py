"""The queue between bundles and a stream outlives a cancelled job's threads."""

import itertools
import sys
import threading

from fresnel_runner.harness.closable_queue import ClosableQueue
from fresnel_runner.interruption import Interrupted


def is_interrupted(put, point):
    """Python interrupts a thread as a function begins, or as a compiled one returns."""
    points = itertools.count()

    def interrupt(frame, event, called):
        is_point = event in ("call", "c_return") and called is not sys.setprofile
        if is_point and next(points) == point:
            raise Interrupted

    try:
        sys.setprofile(interrupt)
        put("message")
    except Interrupted:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_an_interruption_at_any_point_leaves_the_queue_to_other_threads():
    for point in itertools.count():
        queue = ClosableQueue()
        if not is_interrupted(queue.put, point):
            break
        closing = threading.Thread(target=queue.close, daemon=True)
        closing.start()
        closing.join()
        assert list(queue) in ([], ["message"])
    assert point > 1
