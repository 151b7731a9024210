"""What the operator reports. The docstrings are what `kubectl explain` prints."""

from typing import Literal

from pydantic import Field

from streamherd.api.model import Model, keyed_by

MAX_CONSUMERS_SHOWN = 10
SHOWN_FOR = 3600.0
"""Seconds for which a warning stays if its cause is over in a moment, so that whoever looks finds it."""

WarningType = Literal[
    "EntriesHeld", "DeadLettersBlocked", "UnexpectedConsumers", "NodeLost", "RedisNotDurable", "DataLost",
    "RetentionFailing", "UntidySecret", "Suspended", "WorkFailing", "NotProgressing", "Throttled",
    "EntriesDestroyed", "EntriesLeftBehind", "SpecIgnored",
]  # fmt: skip
ConditionType = Literal["Ready", "Reconciling", "Stalled"] | WarningType


class Condition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, as a PascalCase constant."""
    message: str
    """The cause and the remedy, in words."""
    observed_generation: int
    """The generation of the spec that it speaks of."""
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When its status last changed."""


class ConsumerStatus(Model):
    name: str
    """The consumer's name."""
    pending: int
    """The entries that it holds."""
    state: str
    """What its pod is doing; Gone if it has none, NotOurs if it is another workload's, or else Unknown."""


class StreamStatus(Model):
    name: str
    """The stream's key."""
    length: int | None = None
    """The entries in the stream."""
    backlog: int | None = None
    """The entries waiting for a worker."""
    pending: int | None = None
    """The entries that workers hold."""
    trim_blocked_by: str | None = None
    """The group that still needs entries which retention would trim."""


class Rates(Model):
    arrivals: float = 0
    """Entries added each second."""
    completions: float = 0
    """Entries finished with success each second."""
    failures: float = 0
    """Deliveries that failed each second: errors, rejections, timeouts and crashes."""
    per_worker: float | None = None
    """Entries that one busy worker finishes each second, once measured."""


class Totals(Model):
    released: int = 0
    """Entries taken back from dead, hung or unknown consumers."""
    retried: int = 0
    """Failures that workers reported and that led to another attempt."""
    failed: int = 0
    """Deliveries that failed, whether or not they cost an attempt. A crash counts once."""
    postponed: int = 0
    """Deliveries that a handler put off with RetryAfter or Throttled."""
    requeued: int = 0
    """Entries added to their stream again."""
    dead_lettered: int = 0
    """Entries moved to the dead-letter stream."""
    destroyed: int = 0
    """Entries that were trimmed or deleted by others before they were done."""
    ghosts_deleted: int = 0
    """Consumers deleted because no process had their name."""


class LastRecovery(Model):
    time: str = Field(json_schema_extra={"format": "date-time"})
    """When it happened."""
    message: str
    """What was released, from whom and why."""


class LeftBehind(Model):
    stream: str
    """The stream's key."""
    entries: int
    """Its entries that are waiting, pending or delayed."""
    server: str
    """The digest of its Redis, as in status.server."""
    address: str | None = None
    """That Redis, without credentials, if the spec now names another."""
    shown_until: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """When this is dropped, if the entries can no longer be counted."""


class Status(Model):
    observed_generation: int | None = None
    """The generation of the spec that this status speaks of."""
    replicas: int = 0
    """The worker pods that exist."""
    ready_replicas: int = 0
    """The worker pods that are ready."""
    desired_replicas: int = 0
    """The worker pods that are wanted."""
    ignored_replicas: int | None = None
    """The value of spec.replicas, while autoscaling overrides it."""
    selector: str | None = None
    """The label selector of the worker pods."""
    scaling_reason: str | None = None
    """Why the group has this size."""
    scaling_reason_code: str | None = None
    """The same as a PascalCase constant, for programs."""
    backlog: int | None = None
    """Entries waiting for a worker: never delivered, or released and due."""
    pending: int | None = None
    """Entries that workers hold and have not acknowledged."""
    retrying: int | None = None
    """Entries waiting out a backoff, or waiting for their turn after a crash."""
    delayed: int | None = None
    """Entries published with a delay, and not yet in their stream."""
    stream_length: int | None = None
    """The entries in all the streams."""
    dead_letters: int | None = None
    """The entries in the dead-letter stream."""
    dead_letter_stream: str | None = None
    """The dead-letter stream's key. Once chosen, a default stays when spec.streams changes."""
    oldest_waiting_seconds: int | None = None
    """The age of the oldest entry of the backlog."""
    rates: Rates | None = None
    """Recent throughput."""
    commonest_error: str | None = None
    """The error that most of the recent failures gave."""
    streams: list[StreamStatus] | None = None
    """Each stream whose group the operator looks after."""
    left_behind: list[LeftBehind] | None = None
    """Unfinished entries on a stream, or a Redis, that the spec no longer names."""
    consumers: list[ConsumerStatus] | None = None
    """The ten consumers that hold the most."""
    totals: Totals | None = None
    """Running totals, kept in Redis."""
    last_recovery: LastRecovery | None = None
    """The latest release of entries."""
    would_do: list[str] | None = None
    """While suspended, what the operator would do."""
    server: str | None = None
    """A digest of the Redis address, by which a server that lost its data is told from another server."""
    operator: str | None = None
    """The namespace and name of the operator's Service, where the kubectl plugin asks."""
    warnings: str | None = None
    """The types of the warnings among the conditions, joined by commas, for kubectl get."""
    conditions: list[Condition] = Field([], json_schema_extra=keyed_by("type"))
    """Ready is always present. Reconciling, Stalled and the warnings appear while they are true."""

    @property
    def ready(self) -> bool:
        return any((each.type, each.status) == ("Ready", "True") for each in self.conditions)

    def condition(self, type: ConditionType) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == type), None)
