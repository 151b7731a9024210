"""Exit codes, by which a script can tell a sick group from a command that could not run."""

from enum import IntEnum

import click


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    NEEDS_ATTENTION = 3
    """The command ran, and found a group not ready, a failed check or a letter that cannot be replayed."""
    NOT_FOUND = 4
    FORBIDDEN = 5
    UNREACHABLE = 6
    INTERRUPTED = 130

    @classmethod
    def for_reason(cls, reason: str) -> "Exit":
        if reason.endswith("Unreachable"):
            return cls.UNREACHABLE
        if reason in ("NotFound", "GroupMissing"):
            return cls.NOT_FOUND
        if reason in ("Forbidden", "RedisAuthenticationFailed", "RedisPermissionDenied"):
            return cls.FORBIDDEN
        return cls.FAILED


class Failure(click.ClickException):
    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.exit_code = code  # type: ignore[misc]
