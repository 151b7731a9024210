"""A cause that a user can mend, in the form that a condition shows it."""


class Problem(Exception):
    """`reason` is a PascalCase constant; `message` names the cause and the remedy, and no credentials."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message
