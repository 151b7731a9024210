"""An entry, as a handler sees it."""

from typing import Any, Generic

from typing_extensions import TypeVar

# With a default, a bare `Message` passes a strict type check.
Body = TypeVar("Body", default=Any)


class Message(Generic[Body]):
    """One delivery of one entry."""

    # Defaults stand on the class, so that the usual message is made with three assignments.
    body: Body
    """The validated entry, where the handler's annotation is `Message[SomeModel]`."""
    attempt: int = 1
    """1 for the first delivery. Deliveries that were handed back unharmed do not count."""
    first_id: bytes | None = None
    idempotency_key: bytes | None = None
    error: BaseException | None = None

    def __init__(self, stream: str, entry_id: bytes, fields: dict[bytes, bytes]) -> None:
        self.stream = stream
        self.entry_id = entry_id
        self.fields = fields

    @property
    def id(self) -> str:
        """The id that the producer got, also where the entry has since been added to the stream again."""
        return (self.first_id or self.entry_id).decode(errors="backslashreplace")

    def fail(self, error: BaseException) -> None:
        """Treat this message as if the handler had raised `error` for it alone."""
        if not isinstance(error, BaseException):
            raise TypeError(f"fail() takes an exception, not {type(error).__name__}")
        self.error = error

    def __repr__(self) -> str:
        return f"<Message {self.id} of {self.stream!r}, attempt {self.attempt}>"
