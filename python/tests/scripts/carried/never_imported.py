"""Only a job's own code imports this."""

from config import RATE

__all__ = ["RATE"]
