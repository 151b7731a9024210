"""The production checklist, for a group that Streamherd runs and for one that is only seen in Redis."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from streamherd.api.inspection import ConsumerFigures, Durability, Snapshot
from streamherd.api.problem import Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import WarningType
from streamherd.api.text import counted, entries, lasting, printable
from streamherd.policy.failures import some
from streamherd.policy.pods import pod_among, pod_name_within

SUSPICIOUS_SILENCE = 10.0
OLD_BACKLOG = 300.0
MANY_DELIVERIES = 10
MANY_ATTEMPTS = 100
WORK_NOT_DONE: tuple[WarningType, ...] = ("WorkFailing", "NotProgressing")

_UNSTABLE_NAME = re.compile(
    rb"-[bcdfghjklmnpqrstvwxz24-9]{6,10}-[bcdfghjklmnpqrstvwxz24-9]{5}\b"  # a Deployment's pod
    rb"|[0-9a-f]{8}-[0-9a-f]{4}-|(?<![0-9a-z])[0-9a-f]{12,}"  # a UUID, a container's id or a time
    rb"|[-_:.@][0-9]{5,}$"  # a process id
)
_GRAVE = {"EntriesHeld", "DeadLettersBlocked", "DataLost", "EntriesDestroyed", *WORK_NOT_DONE}
_MORE_WORKERS_ARE_NO_CURE: tuple[WarningType, ...] = (*WORK_NOT_DONE, "Throttled")
_READINESS = {"Ready", "Reconciling", "Stalled", "Suspended"}
_CHECKED = _READINESS | {"EntriesHeld", "UnexpectedConsumers", "RedisNotDurable"}
_NOT_PERSISTENT = (Reason.APPEND_ONLY_FILE_OFF, Reason.APPEND_ONLY_FILE_FAILING)
_DEAD_LETTER_NAME = re.compile(rb"dlq|dlt|dead|poison|failed", re.IGNORECASE)
_NEVER_DELETE = "Never use XGROUP DELCONSUMER on a consumer that holds entries: they are lost with it."

Level = Literal["ok", "unknown", "warning", "failure"]


class Check(NamedTuple):
    level: Level
    message: str
    remedy: str = ""


_ok, _unknown = partial(Check, "ok"), partial(Check, "unknown")
_warning, _failure = partial(Check, "warning"), partial(Check, "failure")


class Finding(NamedTuple):
    check: str
    level: Level
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class DoctorInput:
    seen: Snapshot
    durability: Durability
    silent_after: float
    resource: StreamConsumerGroup | None = None
    pods: Set[str] = frozenset()
    """With a resource, the names of all pods in its namespace."""
    outside_scalers: Sequence[str] = ()
    """With a resource, the HorizontalPodAutoscalers that point at it."""
    other_streams: Sequence[bytes] = ()
    """Without one, the database's streams."""
    spare_readers: int = 0
    """Without one, how many more clients wait in XREADGROUP than the database has active consumers."""

    @cached_property
    def ghosts(self) -> list[ConsumerFigures]:
        return [consumer for consumer in self.seen.consumers if self._is_ghost(consumer)]

    @cached_property
    def living(self) -> list[ConsumerFigures]:
        return [consumer for consumer in self.seen.consumers if not self._is_ghost(consumer)]

    @property
    def managed(self) -> bool:
        return self.resource is not None or all(stream.managed for stream in self.seen.streams)

    def _is_ghost(self, consumer: ConsumerFigures) -> bool:
        is_silent = consumer.silent_for > self.silent_after and not consumer.leased
        return is_silent and not pod_among(consumer.name, self.pods)


def _some(consumers: Sequence[ConsumerFigures]) -> str:
    return some([each.name for each in consumers])


def _ghosts(facts: DoctorInput) -> Iterator[Check]:
    ghosts = facts.ghosts
    if not ghosts:
        how = f"been silent for {lasting(facts.silent_after)}{' without a pod' if facts.resource else ''}"
        yield _ok(f"Of {counted(facts.seen.consumer_count, 'consumer')}, none has {how}.")
        return
    message = (
        f"{counted(len(ghosts), 'consumer')} silent for over {lasting(facts.silent_after)}: {_some(ghosts)}"
    )
    if facts.managed:
        remedy = (
            "They are cleared after recovery.unknownConsumerTimeout, "
            "unless that is Never or the group is suspended."
        )
    else:
        remedy = f"Check that their processes are gone. Streamherd would clear them. {_NEVER_DELETE}"
    yield _warning(message, remedy)


def _stranded(facts: DoctorInput) -> Iterator[Check]:
    resource = facts.resource
    holders = [ghost for ghost in facts.ghosts if ghost.pending]
    released = sum(stream.released for stream in facts.seen.streams)
    held = resource and resource.status.condition("EntriesHeld")
    slow = [each for each in facts.living if each.oldest_held_for > facts.silent_after and not each.leased]
    if holders:
        total, longest = sum(each.pending for each in holders), max(each.oldest_held_for for each in holders)
        yield _failure(
            f"{entries(total)} held by {counted(len(holders), 'silent consumer')}, "
            f"for up to {lasting(longest)}.",
            "They are released after recovery.unknownConsumerTimeout or ackTimeout. Shorten those, "
            "or lift suspend."
            if facts.managed
            else "Have a worker run XAUTOCLAIM until its cursor is 0-0, and process what it gets. "
            "Streamherd would recover them.",
        )
    if held:
        yield _failure(f"{entries(released)} released, and taken by nobody.", held.message)
    if slow:
        yield _warning(
            f"Entries held for over {lasting(facts.silent_after)} by {_some(slow)}.",
            "Unless jobs take that long, the worker is hung or skips XACK after an error. "
            "`pending` lists them.",
        )
    if holders or held or slow:
        return
    holding = [each for each in facts.living if each.pending]
    quiet = [each for each in holding if each.silent_for > SUSPICIOUS_SILENCE and not each.leased]
    if quiet and not facts.managed:
        yield _warning(
            f"{entries(sum(each.pending for each in quiet))} held by {counted(len(quiet), 'consumer')} "
            f"silent for up to {lasting(max(each.silent_for for each in quiet))}: {_some(quiet)}",
            "They are busy or newly dead. If no job takes that long, run again with a shorter --silent-for.",
        )
    else:
        total = sum(each.pending for each in holding)
        yield _ok(f"{entries(total)} pending, none for {lasting(facts.silent_after)} or more.")


def _names(facts: DoctorInput) -> Iterator[Check]:
    resource = facts.resource
    ignored = resource and resource.status.condition("UnexpectedConsumers")
    consumers = facts.living if resource else facts.seen.consumers
    unstable = [each for each in consumers if _UNSTABLE_NAME.search(each.name)]
    if resource:
        unstable = [each for each in unstable if not pod_name_within(each.name, resource.metadata.name)]
    if ignored:
        yield _failure("The workers do not use their pods' names.", ignored.message)
    elif unstable:
        yield _warning(
            f"{counted(len(unstable), 'name')} that a restart would change: {_some(unstable)}",
            "Have the workers take their name from CONSUMER_NAME, and stop any earlier Deployment."
            if resource
            else "Each restart leaves a ghost. Give each worker a lasting name; Streamherd would do so.",
        )
    if facts.spare_readers:
        yield _warning(
            f"The database has {counted(facts.spare_readers, 'more waiting reader')} than active "
            "consumers, "
            "so processes probably share a name.",
            "Give each process its own name, or a dead one's entries cannot be told from a living one's.",
        )
    elif not (ignored or unstable):
        yield _ok("No name looks random or shared.")


def _bounds(facts: DoctorInput) -> Iterator[Check]:
    resource = facts.resource
    retained = {each.name.encode() for each in resource.spec.streams if each.retention} if resource else set()
    destroyed = resource and resource.status.totals and resource.status.totals.destroyed
    remedy = (
        "Set streams[].retention, which trims only what every group has finished. "
        "A producer's MAXLEN does not wait."
    )
    if not facts.managed:
        remedy = (
            "Trim with XTRIM MINID below the oldest entry that any group needs. Streamherd would do so, "
            "given retention."
        )
    for stream in facts.seen.streams:
        name = printable(stream.name)
        if stream.name in retained:
            yield _ok(f"{name} has retention.")
        elif stream.trimmed:
            yield _ok(f"{name} has been trimmed, and has {entries(stream.length)}.")
        elif stream.trimmed is None:
            yield _unknown(
                f"{name} has {entries(stream.length)}; Redis does not say whether it is trimmed.",
                remedy,
            )
        else:
            yield _warning(f"{name} has never been trimmed, and has {entries(stream.length)}.", remedy)
    if destroyed:
        yield _warning(f"{entries(destroyed)} trimmed or deleted by others before they were done.", remedy)


def _server(facts: DoctorInput, fine: str, *reasons: Reason) -> Iterator[Check]:
    risk = next((risk for risk in facts.durability.risks if risk.reason in reasons), None)
    if risk:
        yield _failure(risk.message, risk.remedy)
    elif facts.durability.known:
        yield _ok(fine)
    else:
        yield _unknown("Redis does not tell this user.", "Allow INFO, or look in the provider's console.")


def _retry_limit(facts: DoctorInput) -> Iterator[Check]:
    retry = facts.resource and facts.resource.spec.retry
    most = max(stream.most_deliveries for stream in facts.seen.streams)
    if retry and retry.limit:
        if retry.max_attempts > MANY_ATTEMPTS:
            message = f"A poison entry is tried {retry.max_attempts:,} times."
            yield _warning(message, "Lower retry.maxAttempts; dead letters can be replayed.")
        else:
            yield _ok(f"At most {counted(retry.max_attempts, 'attempt')}.")
        return
    remedy = (
        "Set retry.managedBy: Streamherd."
        if retry
        else "Give up after a few deliveries. Streamherd would see to that."
    )
    if most > MANY_DELIVERIES:
        yield _failure(f"An entry has been delivered {most:,} times, so there seems to be no limit.", remedy)
    else:
        yield _unknown(
            "No entry is looping now, but a limit cannot be seen in Redis.",
            "" if facts.managed else remedy,
        )


def _dead_letters(facts: DoctorInput) -> Iterator[Check]:
    seen = facts.seen
    key = printable(seen.dead_letter_stream)
    others = (name for name in facts.other_streams if not name.startswith(b"streamherd:"))
    theirs = next(filter(_DEAD_LETTER_NAME.search, others), None)
    if seen.dead_letter_kind not in ("none", "stream"):
        message = f"{key} is a {seen.dead_letter_kind}, so no dead letter can be written."
        yield _failure(message, "Delete that key, or set deadLetter.stream to another.")
    elif seen.dead_letters:
        message = f"{counted(seen.dead_letters, 'dead letter')} in {key}."
        yield _warning(message, "See why with `dlq list`, then `dlq replay` or `dlq purge`.")
    elif facts.managed or any(consumer.leased for consumer in seen.consumers):
        yield _ok(f"None in {key}.")
    elif theirs:
        yield _unknown(
            f"{printable(theirs)} may be the dead-letter stream.",
            "Check that something alerts on it.",
        )
    else:
        remedy = "Move entries that keep failing to a stream of their own. Streamherd would do so."
        yield _warning("No stream looks like a dead-letter stream.", remedy)


def _swallows_sigterm(container: dict[str, Any]) -> bool:
    """A shell that runs several commands stays process 1, and passes no signal on."""
    words = [str(word) for word in (*(container.get("command") or ()), *(container.get("args") or ()))]
    if (
        len(words) < 3
        or not re.search(r"(^|/)(ba|da|a)?sh$", words[0])
        or not re.fullmatch("-[a-z]*c[a-z]*", words[1])
    ):
        return False
    return bool(re.search(r"[;&|\n]", words[2].strip())) and not re.search(r"\b(exec|trap)\b", words[2])


def _grace_period(facts: DoctorInput) -> Iterator[Check]:
    longest = max((consumer.oldest_held_for for consumer in facts.living), default=0)
    if not facts.resource:
        holds = f" A worker has held an entry for {lasting(longest)}." if longest >= 1 else ""
        remedy = "Set terminationGracePeriodSeconds above the longest job, and stop reading on SIGTERM."
        yield _unknown(f"Pods cannot be seen from Redis.{holds}", remedy)
        return
    spec, rates = facts.resource.spec, facts.resource.status.rates
    grace = spec.template.grace_period_seconds
    longest = max(longest, 1 / rates.per_worker if rates and rates.per_worker else 0)
    containers = [each for each in spec.template.spec.get("containers") or () if isinstance(each, dict)]
    worker = next((each for each in containers if spec.worker_container in (None, each.get("name"))), {})
    if _swallows_sigterm(worker):
        message = (
            "The worker runs under a shell that does not pass SIGTERM on, "
            "so every rollout kills it in mid-job."
        )
        yield _warning(message, "Put exec before the script's last command.")
    elif longest >= grace:
        message = (
            f"Workers hold entries for {lasting(longest)}, but get only {grace}s to finish when stopped."
        )
        yield _warning(message, "Raise terminationGracePeriodSeconds in the template.")
    else:
        yield _ok(f"{grace}s, and no job in sight takes that long.")


def _autoscaling(facts: DoctorInput) -> Iterator[Check]:
    streams, resource = facts.seen.streams, facts.resource
    waiting, age = sum(each.undelivered for each in streams), max(each.oldest_waiting_age for each in streams)
    behind = (
        f"{entries(waiting)} waiting, the oldest for {lasting(age)}" if waiting and age > OLD_BACKLOG else ""
    )
    if not resource:
        if behind and not facts.living:
            yield _failure(
                f"{behind}, and no consumer is active.",
                "Start the workers, or delete the group if it is retired.",
            )
        elif behind:
            yield _warning(f"{behind}.", "Add workers. Streamherd would scale them.")
        elif not facts.managed and any(not each.lag_known for each in streams):
            yield _warning(
                "Redis reports no lag for this group, so a scaler that goes by lag sees no work.",
                "Streamherd would count the backlog itself.",
            )
        else:
            yield _ok("No old backlog.")
        return
    autoscaling, outside = resource.spec.autoscaling, ", ".join(facts.outside_scalers)
    obstacle = next(filter(resource.status.condition, _MORE_WORKERS_ARE_NO_CURE), None)
    if autoscaling and outside:
        yield _warning(
            f"spec.autoscaling overrules the HorizontalPodAutoscaler {outside}.",
            "Remove one of the two.",
        )
    elif obstacle:
        yield _unknown(f"More workers would not help while {obstacle} holds.")
    elif autoscaling and behind:
        yield _warning(
            f"{behind}. {resource.status.scaling_reason or ''}",
            "Raise maxReplicas if that is the limit, or look for a bottleneck downstream.",
        )
    elif autoscaling:
        yield _ok(f"From {autoscaling.min_replicas} to {counted(autoscaling.max_replicas, 'worker')}.")
    elif outside and not behind:
        yield _ok(f"By the HorizontalPodAutoscaler {outside}.")
    else:
        size = f"By {outside}" if outside else f"Fixed at {counted(resource.spec.replicas, 'worker')}"
        yield _warning(
            f"{size}{behind and ', with '}{behind}.",
            "Set autoscaling.maxReplicas, so that the size follows the load.",
        )


_CHECKS: dict[str, Callable[[DoctorInput], Iterator[Check]]] = {
    "ghosts": _ghosts,
    "stranded entries": _stranded,
    "consumer names": _names,
    "stream length": _bounds,
    "persistence": lambda facts: _server(facts, "The append-only file is on.", *_NOT_PERSISTENT),
    "eviction": lambda facts: _server(facts, "Redis evicts no keys.", Reason.EVICTION_ENABLED),
    "retry limit": _retry_limit,
    "dead letters": _dead_letters,
    "grace period": _grace_period,
    "autoscaling": _autoscaling,
}


def examine(facts: DoctorInput) -> list[Finding]:
    return [Finding(name, *found) for name, check in _CHECKS.items() for found in check(facts)]


def entries_in_trouble(resource: StreamConsumerGroup) -> bool:
    """Ready speaks of Redis and the pods alone, and stays true through these."""
    return any(each.type in _GRAVE for each in resource.status.conditions)


def reported(resource: StreamConsumerGroup) -> list[Finding]:
    """What the operator says itself, less what a check of ours says too."""
    return [_readiness(resource)] + [
        Finding("condition", "failure" if each.type in _GRAVE else "warning", f"{each.type}.", each.message)
        for each in resource.status.conditions
        if each.type not in _CHECKED
    ]


def _readiness(resource: StreamConsumerGroup) -> Finding:
    ready = resource.status.condition("Ready")
    if ready is None:
        return Finding(
            "ready", "failure", "The resource has no status.", "Check that an operator watches it."
        )
    if ready.status != "True":
        return Finding("ready", "failure", f"{ready.reason}.", ready.message)
    if resource.paused or resource.suspended:
        state = "paused" if resource.paused else "suspended"
        return Finding("ready", "warning", f"The group is {state}.", "Lift that when the reason has passed.")
    return Finding("ready", "ok", ready.message, "")
