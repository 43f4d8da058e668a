"""Every way that a command can end early, each with its exit code."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    UNAVAILABLE = 3


class CrosswarpError(Exception):
    """An error that ends a command. Its message says what happened, and what to do about it."""

    exit_code = Exit.FAILED


class UsageError(CrosswarpError):
    """A mistake in the arguments, in matrix.yaml or in an input file."""

    exit_code = Exit.USAGE


class UnavailableError(CrosswarpError):
    """Something that was asked for can't run on this machine."""

    exit_code = Exit.UNAVAILABLE


class InfrastructureError(UnavailableError):
    """Something should have run, but the container engine (Docker or Podman), a download or the disk failed."""


class BadInput(Exception):
    """A source file that can't be read. It is reported as a finding at `line`, and the scan continues."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line
