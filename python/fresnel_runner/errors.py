"""The exceptions that the runner raises."""


class JobError(RuntimeError):
    """The job was refused, failed, or was cancelled by someone else."""

    __module__ = "fresnel_runner"


class OptionError(JobError, ValueError):
    """The job was refused for one of its options, before it was submitted."""


class ServerError(RuntimeError):
    """The server could not be found, started or reached."""

    __module__ = "fresnel_runner"
