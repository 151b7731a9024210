"""What the kubectl plugin asks about a group, and the answers. Times are seconds on Redis's clock."""

from typing import Annotated

from pydantic import ConfigDict, Field

from streamherd.api.model import Model
from streamherd.api.spec import Copies

EntryId = Annotated[str, Field(pattern=r"^[0-9]{1,20}-[0-9]{1,20}$")]
MAX_IDS = 1000


class Payload(Model):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Question(Payload):
    # A filter that an older operator ignored would make a purge delete too much.
    model_config = ConfigDict(extra="forbid")


class Clock(Payload):
    now: float
    """On the operator's clock, by which access expires."""


class ConsumerFigures(Payload):
    name: bytes
    pending: int
    silent_for: float
    oldest_held_for: float
    leased: bool


class StreamFigures(Payload):
    name: bytes
    kind: str
    group_exists: bool
    length: int
    trimmed: bool | None
    """Whether any entry was ever removed. Redis 6.2 does not say."""
    lag_known: bool
    undelivered: int
    oldest_waiting_age: float
    released: int
    most_deliveries: int
    """Among the oldest pending entries."""
    managed: bool


class Snapshot(Payload):
    now: float
    streams: list[StreamFigures]
    consumers: list[ConsumerFigures]
    """The busiest first."""
    consumer_count: int
    dead_letter_stream: bytes
    dead_letter_kind: str
    dead_letters: int


class SnapshotQuestion(Question):
    consumers: int | None = Field(None, ge=0)
    """How many of the busiest consumers to list. Without it, all."""
    also: list[bytes] = Field(default_factory=list)
    """Names to list whatever they hold."""
    thorough: bool = False
    """Count a long backlog, which is otherwise given as where the count stopped."""


class Risk(Payload):
    reason: str
    message: str
    remedy: str = ""


class Durability(Payload):
    known: bool
    risks: list[Risk]


class PendingQuestion(Question):
    stream: bytes
    consumer: bytes | None = None
    held_for: float = 0
    after: EntryId | None = None
    limit: int | None = Field(None, ge=1)


class PendingEntry(Payload):
    id: str
    consumer: bytes
    held_for: float | None
    """None for an entry that no worker holds."""
    attempts: int
    due_in: float | None


class PendingPage(Payload):
    entries: list[PendingEntry]
    resume_after: str | None


class LetterFilter(Question):
    ids: list[EntryId] = Field([], max_length=MAX_IDS)
    reason: bytes | None = None
    streams: list[bytes] = Field(default_factory=list)
    consumer: bytes | None = None
    contains: bytes | None = None
    fields: list[tuple[bytes, bytes]] = Field(default_factory=list)


class LetterQuestion(Question):
    filter: LetterFilter = LetterFilter()
    after: EntryId = "0-0"
    before: EntryId | None = None
    through: EntryId
    """The last id to consider, fixed beforehand so that letters which arrive meanwhile are left alone."""
    limit: int | None = Field(None, ge=1)
    newest_first: bool = False
    preview: bool = False
    """Long values may be cut."""
    dry_run: bool = False
    copies: Copies = "Unshared"


class Letter(Payload):
    id: str
    facts: dict[str, bytes]
    """Streamherd's own fields, without their prefix. A letter that a worker wrote itself may have none."""
    fields: list[tuple[bytes, bytes]]


class LetterRange(Payload):
    now: float
    length: int
    last_id: str


class LetterPage(Payload):
    scanned: int = 0
    matched: int = 0
    letters: list[Letter] = Field(default_factory=list)
    outcomes: dict[str, int] = Field(default_factory=dict)
    """For a replay, how many letters met each fate."""
    refused: list[tuple[str, str]] = Field(default_factory=list)
    """For a replay, the id and the fate of each letter that stays."""
    stopped_at: str | None = None
    """The last id looked at, if there is more to look at."""
