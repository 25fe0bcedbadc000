"""Decides whether a job's workers are kept apart from this process, as on a cluster."""

import os
import sys

from fresnel_runner.settings import Settings


def keeps_workers_apart(settings: Settings) -> bool:
    """A test needs its mocks, and whoever asks for one worker asks for this process."""
    if settings.switch("fresnel_strict") is None:
        return False
    # A program that a test starts inherits the variable, but not the module.
    under_pytest = "PYTEST_CURRENT_TEST" in os.environ and "_pytest" in sys.modules
    return not under_pytest and not (settings.eager and settings.workers == 1)
