"""One group on one stream, as Redis showed it at one moment. Times are seconds on Redis's clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# The consumers that hold entries on nobody's behalf.
RELEASED = b"streamherd:released"
WAITING = b"streamherd:waiting"
SUSPECTS = b"streamherd:suspects"
CONDEMNED = b"streamherd:condemned"
HOLDING = (RELEASED, WAITING, SUSPECTS, CONDEMNED)

# An id whose time is before 2001 is a producer's own number.
_EARLIEST_ID_TIME = 1e9
_LATEST_ID_LEAD = 60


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


@dataclass(slots=True, kw_only=True)
class GroupView:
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
    groups: int = 0
    cursor: str | None = None
    """The last delivered id; None if the group is missing."""
    lag: int | None = None
    """As Redis reports it, which may be wrong."""
    counted: int = 0
    counted_all: bool = True
    """Whether `counted` is the whole undelivered backlog, or only where the count stopped."""
    oldest_undelivered: str | None = None
    oldest_released: str | None = None
    pending: int = 0
    """The whole pending entries list, holding consumers included."""
    consumers: list[Consumer] = field(default_factory=list)
    """Without the holding consumers."""
    holding: Mapping[bytes, int] = field(default_factory=dict)
    claimed: int = 0
    """Rises when workers take released entries."""
    leases: Mapping[bytes, Lease] = field(default_factory=dict)
    processes: Mapping[bytes, str] = field(default_factory=dict)
    """For each name, the process whose forerunners' entries have all been released."""
    notes: int = 0
    suspect_out: bool = False
    retry_due_at: float | None = None
    suspect_due_at: float | None = None
    delayed: int = 0
    delayed_due_at: float | None = None
    dead_letter_kind: str = "none"
    dead_letters: int = 0
    totals: Mapping[str, int] = field(default_factory=dict)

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
        leftovers = self.holding or self.notes or self.suspect_out or self.retry_due_at or self.suspect_due_at
        return not (self.pending or self.counted or leftovers)

    @property
    def has_library_worker(self) -> bool:
        return any(lease.expires > self.now for lease in self.leases.values())

    @property
    def producer_picks_ids(self) -> bool:
        return not _EARLIEST_ID_TIME < id_time(self.last_id) < self.now + _LATEST_ID_LEAD

    @property
    def oldest_waiting_age(self) -> float:
        times = [id_time(waiting) for waiting in (self.oldest_undelivered, self.oldest_released) if waiting]
        return 0 if not times or self.producer_picks_ids else max(0, self.now - min(times))
