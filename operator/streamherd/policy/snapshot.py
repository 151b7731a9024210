"""One group on one stream, as Redis showed it at one moment. Times are seconds on Redis's clock."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

# The consumers that hold entries on nobody's behalf.
RELEASED = b"streamherd:released"
WAITING = b"streamherd:waiting"
SUSPECTS = b"streamherd:suspects"
CONDEMNED = b"streamherd:condemned"
HOLDING = (RELEASED, WAITING, SUSPECTS, CONDEMNED)


class Move(StrEnum):
    """The ways in which entries that no worker holds move on."""

    PUBLISH_DUE = "publish_due"
    ADVANCE = "advance"
    RESCUE = "rescue"
    DEAD_LETTER = "dead_letter"
    REQUEUE = "requeue"


def id_time(entry_id: str) -> float:
    return int(entry_id.partition("-")[0]) / 1000


@dataclass(frozen=True, slots=True)
class Consumer:
    name: bytes
    pending: int
    silent_for: float
    oldest_held_for: float = 0


@dataclass(frozen=True, slots=True)
class Lease:
    renewed: float
    expires: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcomes:
    """How the work on one stream has gone for one worker, one template revision, or the whole group."""

    succeeded: int = 0
    """A library worker reports each second. For others it is a lower bound, shared out among them."""
    failed: int = 0
    succeeded_at: float = 0
    failed_at: float = 0
    crashed_at: float = 0
    """When entries were last taken from it because it had crashed, frozen or hung."""
    failing_since: float | None = None
    """Set while many different entries fail and almost none succeeds."""
    excused_at: float = 0
    """The last outcome that came while it was failing, which includes the success that ended that."""


@dataclass(frozen=True, slots=True)
class Throttle:
    at: float
    """When a handler last raised Throttled."""
    rate: float
    """The calls a second that the group started again with."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupSnapshot:
    now: float
    kind: str = "stream"
    """The type of the stream's key: `none` if it is missing."""
    owner: bytes | None = None
    managed: bool = False
    """Whether the mark that an operator leaves on taking ownership is there."""
    length: int = 0
    last_id: str = "0-0"
    added: int | None = None
    """Entries ever added. Redis 6.2 does not say."""
    copy_refusal: str | None = None
    """Why no entry may be added to the stream again, from lua/lib/copy_rule.lua."""
    cursor: str | None = None
    """The last delivered id; None if the group is missing."""
    lag: int | None = None
    """As Redis reports it, which may be wrong."""
    counted: int = 0
    counted_all: bool = True
    """Whether `counted` is the whole undelivered backlog, or only where the count stopped."""
    oldest_waiting_age: float = 0
    pending: int = 0
    """The whole pending entries list, holding consumers included."""
    consumers: list[Consumer] = field(default_factory=list)
    """Without the holding consumers."""
    holding: Mapping[bytes, int] = field(default_factory=dict)
    claimed: int = 0
    """Rises when workers take released entries."""
    leases: Mapping[bytes, Lease] = field(default_factory=dict)
    processes: Mapping[bytes, str] = field(default_factory=dict)
    """For each name, the process before which all entries have been released."""
    notes: int = 0
    scheduled: bool = False
    """Whether a retry or a suspect is on record, due or not."""
    due: Sequence[Move] = ()
    next_due_in: float | None = None
    delayed: int = 0
    dead_letter_kind: str = "none"
    dead_letters: int = 0
    totals: Mapping[str, int] = field(default_factory=dict)
    outcomes: Outcomes = Outcomes()
    worker_outcomes: Mapping[bytes, Outcomes] = field(default_factory=dict)
    """By consumer name. They start afresh with a new pod, and outlast a deleted consumer by ten minutes."""
    revision_outcomes: Mapping[str, Outcomes] = field(default_factory=dict)
    commonest_error: str = ""
    """Among the recent failures. It stays after they end."""
    throttle: Throttle | None = None
    """Kept on one of a resource's streams, for all of them."""

    @property
    def released(self) -> int:
        return self.holding.get(RELEASED, 0)

    @property
    def retrying(self) -> int:
        return self.holding.get(WAITING, 0) + self.holding.get(SUSPECTS, 0)

    @property
    def condemned(self) -> int:
        return self.holding.get(CONDEMNED, 0)

    @property
    def in_flight(self) -> int:
        return self.pending - sum(self.holding.values())

    @property
    def is_idle(self) -> bool:
        """Nothing waits, is held, or is left to tidy up."""
        return not (self.pending or self.counted or self.holding or self.notes or self.scheduled)

    @property
    def leased(self) -> list[bytes]:
        """The library workers that are alive."""
        return [name for name, lease in self.leases.items() if lease.expires > self.now]


def merged_consumers(snapshots: Iterable[GroupSnapshot]) -> list[Consumer]:
    """One for each name. Renewing a lease breaks a silence, so that a long job does not look hung."""
    merged: dict[bytes, Consumer] = {}
    for snapshot in snapshots:
        for consumer in snapshot.consumers:
            name, silent_for = consumer.name, consumer.silent_for
            if lease := snapshot.leases.get(name):
                silent_for = min(silent_for, max(0, snapshot.now - lease.renewed))
            other = merged.get(name) or Consumer(name, 0, silent_for)
            merged[name] = Consumer(
                name,
                consumer.pending + other.pending,
                min(silent_for, other.silent_for),
                max(consumer.oldest_held_for, other.oldest_held_for),
            )
    return list(merged.values())
