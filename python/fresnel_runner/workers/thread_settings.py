"""Settings that belong to a thread. Every worker's threads get those of `run()`'s."""

import threading
from typing import Any

from fresnel_runner.workers.process_settings import Setting, write

SETTINGS = {
    "decimal.getcontext": Setting(
        "decimal",
        lambda decimal: decimal.getcontext().copy(),
        lambda decimal, context: decimal.setcontext(context.copy()),
    ),
    "numpy.seterr": Setting(
        "numpy",
        lambda numpy: numpy.geterr(),
        lambda numpy, handling: numpy.seterr(**handling),
    ),
    "numpy.seterrcall": Setting(
        "numpy",
        lambda numpy: numpy.geterrcall(),
        lambda numpy, handler: numpy.seterrcall(handler),
    ),
    "numpy.set_printoptions": Setting(
        "numpy",
        lambda numpy: numpy.get_printoptions(),
        lambda numpy, options: numpy.set_printoptions(**options),
    ),
}


class ThreadSettings:
    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values
        self._thread = threading.local()

    def enter(self) -> None:
        """Only a thread's first call counts, so that what a DoFn sets there lasts."""
        if not hasattr(self._thread, "has_entered"):
            self._thread.has_entered = True
            write(SETTINGS, self.values)
