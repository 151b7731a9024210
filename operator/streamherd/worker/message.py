"""An entry, as a handler sees it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic

from typing_extensions import TypeVar

from streamherd.engine.front_end import Entry
from streamherd.worker.failures import failure_of

# With a default, a bare `Message` passes a strict type check.
Body = TypeVar("Body", default=Any)


class Message(Entry, Generic[Body]):
    _decode_body: Callable[["Message[Body]"], Body] | None = None
    """Set from when the idempotency key is asked for until the handler is first called."""

    @cached_property
    def body(self) -> Body:
        """The validated entry, where the handler's annotation asks for one, as `Message[SomeModel]` does."""
        if self._decode_body is None:
            raise AttributeError("This message has no body. Annotate the handler with Message[SomeModel].")
        return self._decode_body(self)

    def fail(self, error: BaseException) -> None:
        """Treat this message as if the handler had raised `error` for it alone."""
        if not isinstance(error, BaseException):
            raise TypeError(f"fail() takes an exception, not {type(error).__name__}")
        self.failure = failure_of(error)

    def __repr__(self) -> str:
        return f"<Message {self.id} of {self.stream!r}, attempt {self.attempt}>"
