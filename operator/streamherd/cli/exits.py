"""Exit codes, by which a script can tell a sick group from a command that could not run."""

from enum import IntEnum

import click

from streamherd.api.problem import Reason
from streamherd.api.text import printable


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    NEEDS_ATTENTION = 3
    """The command ran, and found a group not ready, a failed check or a letter that cannot be replayed."""
    NOT_FOUND = 4
    FORBIDDEN = 5
    UNREACHABLE = 6
    INTERRUPTED = 130


_EXITS = {
    Exit.NOT_FOUND: (Reason.NOT_FOUND, Reason.GROUP_MISSING),
    Exit.FORBIDDEN: (Reason.FORBIDDEN, Reason.REDIS_AUTHENTICATION_FAILED, Reason.REDIS_PERMISSION_DENIED),
    Exit.UNREACHABLE: tuple(reason for reason in Reason if reason.endswith("Unreachable")),
}


def exit_for(reason: Reason) -> Exit:
    return next((code for code, reasons in _EXITS.items() if reason in reasons), Exit.FAILED)


class CommandError(click.ClickException):
    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(printable(message, 2000))
        self.exit_code = code  # type: ignore[misc]
