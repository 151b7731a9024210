"""All that the engine knows of whatever runs its jobs."""

from typing import Any, Protocol

from streamherd.policy.blame import Failure


class Entry:
    """One delivery of one entry."""

    # Defaults stand on the class, so that the usual entry is made with three assignments.
    attempt: int = 1
    """1 for the first delivery. Deliveries that were handed back unharmed do not count."""
    first_id: bytes | None = None
    idempotency_key: bytes | None = None
    failure: Failure | None = None
    """Set where this entry fails, whatever becomes of the others in its job."""

    def __init__(self, stream: str, entry_id: bytes, fields: dict[bytes, bytes]) -> None:
        self.stream = stream
        self.entry_id = entry_id
        self.fields = fields

    @property
    def id(self) -> str:
        """The id that the producer got, also where the entry has since been added to the stream again."""
        return (self.first_id or self.entry_id).decode(errors="backslashreplace")


class FrontEnd(Protocol):
    """It takes each job with `JobQueue.start`, and ends it with `JobQueue.finish`."""

    entry_type: type[Entry]
    concurrency: int
    batch_size: int
    max_prefetch: int
    timeout: float | None
    cancellable: bool
    """Whether it can cut a job short, at its timeout or when the engine stops."""
    idempotency_ttl: float | None

    def identify(self, entry: Any) -> None:
        """With an `idempotency_ttl`: give the entry its idempotency key, or a failure."""

    def timed_out(self) -> Failure:
        """For a job that is still running after its timeout."""
