"""An entry, as a handler sees it."""

from typing import Any, Generic

from typing_extensions import TypeVar

from streamherd.engine.front_end import Entry
from streamherd.worker.failures import failure_of

# With a default, a bare `Message` passes a strict type check.
Body = TypeVar("Body", default=Any)


class Message(Entry, Generic[Body]):
    body: Body
    """The validated entry, where the handler's annotation is `Message[SomeModel]`."""

    def fail(self, error: BaseException) -> None:
        """Treat this message as if the handler had raised `error` for it alone."""
        if not isinstance(error, BaseException):
            raise TypeError(f"fail() takes an exception, not {type(error).__name__}")
        self.failure = failure_of(error)

    def __repr__(self) -> str:
        return f"<Message {self.id} of {self.stream!r}, attempt {self.attempt}>"
