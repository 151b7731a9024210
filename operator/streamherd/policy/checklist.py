"""The production checklist, for a group that Streamherd runs and for one that is only seen in Redis."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from streamherd.api.inspection import ConsumerFigures, Durability, Snapshot
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.text import counted, entries, lasting, printable
from streamherd.policy.recovery import pod_name_of

SUSPICIOUS_SILENCE = 10.0
OLD_BACKLOG = 300.0
MANY_DELIVERIES = 10
MANY_ATTEMPTS = 100

_UNSTABLE_NAME = re.compile(
    rb"-[bcdfghjklmnpqrstvwxz24-9]{6,10}-[bcdfghjklmnpqrstvwxz24-9]{5}\b"  # a Deployment's pod
    rb"|[0-9a-f]{8}-[0-9a-f]{4}-|(?<![0-9a-z])[0-9a-f]{12,}"  # a UUID, a container's id or a time
    rb"|[-_:.@][0-9]{5,}$"  # a process id
)
_GRAVE = {"EntriesHeld", "DeadLettersBlocked", "DataLost"}
_CHECKED = {
    "Ready",
    "Reconciling",
    "Stalled",
    "Suspended",
    "EntriesHeld",
    "UnexpectedConsumers",
    "RedisNotDurable",
}
_DEAD_LETTER_NAME = re.compile(rb"dlq|dlt|dead|poison|failed", re.IGNORECASE)
_NEVER_DELETE = "Never use XGROUP DELCONSUMER on a consumer that holds entries: they are lost with it."

Level = Literal["ok", "unknown", "warning", "failure"]


class Verdict(NamedTuple):
    level: Level
    message: str
    remedy: str = ""


class Finding(NamedTuple):
    check: str
    level: Level
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Patient:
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
        own_pod = self.resource and pod_name_of(consumer.name, self.resource.metadata.name)
        has_pod = (own_pod or consumer.name.decode(errors="replace")) in self.pods
        return consumer.silent_for > self.silent_after and not consumer.leased and not has_pod


def _some(consumers: Sequence[ConsumerFigures]) -> str:
    return ", ".join(printable(each.name, 50) for each in consumers[:3]) + ", ..." * (len(consumers) > 3)


def _ghosts(patient: Patient) -> Iterator[Verdict]:
    ghosts = patient.ghosts
    if not ghosts:
        how = f"been silent for {lasting(patient.silent_after)}{' without a pod' if patient.resource else ''}"
        yield Verdict("ok", f"Of {counted(patient.seen.consumer_count, 'consumer')}, none has {how}.")
        return
    message = (
        f"{counted(len(ghosts), 'consumer')} silent for over {lasting(patient.silent_after)}: {_some(ghosts)}"
    )
    if patient.managed:
        remedy = (
            "They are cleared after recovery.unknownConsumerTimeout, "
            "unless that is Never or the group is suspended."
        )
    else:
        remedy = f"Check that their processes are gone. Streamherd would clear them. {_NEVER_DELETE}"
    yield Verdict("warning", message, remedy)


def _stranded(patient: Patient) -> Iterator[Verdict]:
    resource = patient.resource
    holders = [ghost for ghost in patient.ghosts if ghost.pending]
    released = sum(stream.released for stream in patient.seen.streams)
    held = resource and resource.status.condition("EntriesHeld")
    slow = [
        each for each in patient.living if each.oldest_held_for > patient.silent_after and not each.leased
    ]
    if holders:
        total, longest = sum(each.pending for each in holders), max(each.oldest_held_for for each in holders)
        yield Verdict(
            "failure",
            f"{entries(total)} held by {counted(len(holders), 'silent consumer')}, "
            f"for up to {lasting(longest)}.",
            "They are released after recovery.unknownConsumerTimeout or ackTimeout. Shorten those, "
            "or lift suspend."
            if patient.managed
            else "Have a worker run XAUTOCLAIM until its cursor is 0-0, and process what it gets. "
            "Streamherd would recover them.",
        )
    if held:
        yield Verdict("failure", f"{entries(released)} released, and taken by nobody.", held.message)
    if slow:
        yield Verdict(
            "warning",
            f"Entries held for over {lasting(patient.silent_after)} by {_some(slow)}.",
            "Unless jobs take that long, the worker is hung or skips XACK after an error. "
            "`pending` lists them.",
        )
    if holders or held or slow:
        return
    holding = [each for each in patient.living if each.pending]
    quiet = [each for each in holding if each.silent_for > SUSPICIOUS_SILENCE and not each.leased]
    if quiet and not patient.managed:
        yield Verdict(
            "warning",
            f"{entries(sum(each.pending for each in quiet))} held by {counted(len(quiet), 'consumer')} "
            f"silent for up to {lasting(max(each.silent_for for each in quiet))}: {_some(quiet)}",
            "They are busy or newly dead. If no job takes that long, run again with a shorter --silent-for.",
        )
    else:
        total = sum(each.pending for each in holding)
        yield Verdict("ok", f"{entries(total)} pending, none for {lasting(patient.silent_after)} or more.")


def _names(patient: Patient) -> Iterator[Verdict]:
    resource = patient.resource
    ignored = resource and resource.status.condition("UnexpectedConsumers")
    unstable = [
        each
        for each in (patient.living if resource else patient.seen.consumers)
        if _UNSTABLE_NAME.search(each.name)
    ]
    if resource:
        unstable = [each for each in unstable if not pod_name_of(each.name, resource.metadata.name)]
    if ignored:
        yield Verdict("failure", "The workers do not use their pods' names.", ignored.message)
    elif unstable:
        yield Verdict(
            "warning",
            f"{counted(len(unstable), 'name')} that a restart would change: {_some(unstable)}",
            "Have the workers take their name from CONSUMER_NAME, and stop any earlier Deployment."
            if resource
            else "Each restart leaves a ghost. Give each worker a lasting name; Streamherd would do so.",
        )
    if patient.spare_readers:
        yield Verdict(
            "warning",
            f"The database has {counted(patient.spare_readers, 'more waiting reader')} than active "
            "consumers, "
            "so processes probably share a name.",
            "Give each process its own name, or a dead one's entries cannot be told from a living one's.",
        )
    elif not (ignored or unstable):
        yield Verdict("ok", "No name looks random or shared.")


def _bounds(patient: Patient) -> Iterator[Verdict]:
    retained = (
        {each.name.encode() for each in patient.resource.spec.streams if each.retention}
        if patient.resource
        else set()
    )
    destroyed = (
        patient.resource and patient.resource.status.totals and patient.resource.status.totals.destroyed
    )
    remedy = (
        "Set streams[].retention, which trims only what every group has finished. "
        "A producer's MAXLEN does not wait."
    )
    if not patient.managed:
        remedy = (
            "Trim with XTRIM MINID below the oldest entry that any group needs. Streamherd would do so, "
            "given retention."
        )
    for stream in patient.seen.streams:
        name = printable(stream.name)
        if stream.name in retained:
            yield Verdict("ok", f"{name} has retention.")
        elif stream.trimmed:
            yield Verdict("ok", f"{name} has been trimmed, and has {entries(stream.length)}.")
        elif stream.trimmed is None:
            yield Verdict(
                "unknown",
                f"{name} has {entries(stream.length)}; Redis does not say whether it is trimmed.",
                remedy,
            )
        else:
            yield Verdict(
                "warning", f"{name} has never been trimmed, and has {entries(stream.length)}.", remedy
            )
    if destroyed:
        yield Verdict(
            "warning", f"{entries(destroyed)} trimmed or deleted by others before they were done.", remedy
        )


def _server(patient: Patient, prefix: str, fine: str) -> Iterator[Verdict]:
    risk = next((risk for risk in patient.durability.risks if risk.reason.startswith(prefix)), None)
    if risk:
        cause, _, remedy = risk.message.rpartition(". ")
        yield Verdict("failure", f"{cause}.", remedy)
    elif patient.durability.known:
        yield Verdict("ok", fine)
    else:
        yield Verdict(
            "unknown", "Redis does not tell this user.", "Allow INFO, or look in the provider's console."
        )


def _retry_limit(patient: Patient) -> Iterator[Verdict]:
    retry = patient.resource and patient.resource.spec.retry
    most = max(stream.most_deliveries for stream in patient.seen.streams)
    if retry and retry.limit:
        if retry.max_attempts > MANY_ATTEMPTS:
            message = f"A poison entry is tried {retry.max_attempts:,} times."
            yield Verdict("warning", message, "Lower retry.maxAttempts; dead letters can be replayed.")
        else:
            yield Verdict("ok", f"At most {counted(retry.max_attempts, 'attempt')}.")
        return
    remedy = (
        "Set retry.managedBy: Streamherd."
        if retry
        else "Give up after a few deliveries. Streamherd would see to that."
    )
    if most > MANY_DELIVERIES:
        yield Verdict(
            "failure", f"An entry has been delivered {most:,} times, so there seems to be no limit.", remedy
        )
    else:
        yield Verdict(
            "unknown",
            "No entry is looping now, but a limit cannot be seen in Redis.",
            "" if patient.managed else remedy,
        )


def _dead_letters(patient: Patient) -> Iterator[Verdict]:
    seen = patient.seen
    key = printable(seen.dead_letter_stream)
    theirs = next(
        (
            name
            for name in patient.other_streams
            if _DEAD_LETTER_NAME.search(name) and not name.startswith(b"streamherd:")
        ),
        None,
    )
    if seen.dead_letter_kind not in ("none", "stream"):
        message = f"{key} is a {seen.dead_letter_kind}, so no dead letter can be written."
        yield Verdict("failure", message, "Delete that key, or set deadLetter.stream to another.")
    elif seen.dead_letters:
        message = f"{counted(seen.dead_letters, 'dead letter')} in {key}."
        yield Verdict("warning", message, "See why with `dlq list`, then `dlq replay` or `dlq purge`.")
    elif patient.managed or any(consumer.leased for consumer in seen.consumers):
        yield Verdict("ok", f"None in {key}.")
    elif theirs:
        yield Verdict(
            "unknown",
            f"{printable(theirs)} may be the dead-letter stream.",
            "Check that something alerts on it.",
        )
    else:
        remedy = "Move entries that keep failing to a stream of their own. Streamherd would do so."
        yield Verdict("warning", "No stream looks like a dead-letter stream.", remedy)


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


def _grace_period(patient: Patient) -> Iterator[Verdict]:
    longest = max((consumer.oldest_held_for for consumer in patient.living), default=0)
    if not patient.resource:
        holds = f" A worker has held an entry for {lasting(longest)}." if longest >= 1 else ""
        remedy = "Set terminationGracePeriodSeconds above the longest job, and stop reading on SIGTERM."
        yield Verdict("unknown", f"Pods cannot be seen from Redis.{holds}", remedy)
        return
    spec, rates = patient.resource.spec, patient.resource.status.rates
    grace = spec.template.grace_period_seconds
    longest = max(longest, 1 / rates.per_worker if rates and rates.per_worker else 0)
    containers = [each for each in spec.template.spec.get("containers") or () if isinstance(each, dict)]
    worker = next((each for each in containers if spec.worker_container in (None, each.get("name"))), {})
    if _swallows_sigterm(worker):
        message = (
            "The worker runs under a shell that does not pass SIGTERM on, "
            "so every rollout kills it in mid-job."
        )
        yield Verdict("warning", message, "Put exec before the script's last command.")
    elif longest >= grace:
        message = (
            f"Workers hold entries for {lasting(longest)}, but get only {grace}s to finish when stopped."
        )
        yield Verdict("warning", message, "Raise terminationGracePeriodSeconds in the template.")
    else:
        yield Verdict("ok", f"{grace}s, and no job in sight takes that long.")


def _autoscaling(patient: Patient) -> Iterator[Verdict]:
    streams, resource = patient.seen.streams, patient.resource
    waiting, age = sum(each.undelivered for each in streams), max(each.oldest_waiting_age for each in streams)
    behind = (
        f"{entries(waiting)} waiting, the oldest for {lasting(age)}" if waiting and age > OLD_BACKLOG else ""
    )
    if not resource:
        if behind and not patient.living:
            yield Verdict(
                "failure",
                f"{behind}, and no consumer is active.",
                "Start the workers, or delete the group if it is retired.",
            )
        elif behind:
            yield Verdict("warning", f"{behind}.", "Add workers. Streamherd would scale them.")
        elif not patient.managed and any(not each.lag_known for each in streams):
            yield Verdict(
                "warning",
                "Redis reports no lag for this group, so a scaler that goes by lag sees no work.",
                "Streamherd would count the backlog itself.",
            )
        else:
            yield Verdict("ok", "No old backlog.")
        return
    autoscaling, outside = resource.spec.autoscaling, ", ".join(patient.outside_scalers)
    if autoscaling and outside:
        yield Verdict(
            "warning",
            f"spec.autoscaling overrules the HorizontalPodAutoscaler {outside}.",
            "Remove one of the two.",
        )
    elif autoscaling and behind:
        yield Verdict(
            "warning",
            f"{behind}. {resource.status.scaling_reason or ''}",
            "Raise maxReplicas if that is the limit, or look for a bottleneck downstream.",
        )
    elif autoscaling:
        yield Verdict(
            "ok", f"From {autoscaling.min_replicas} to {counted(autoscaling.max_replicas, 'worker')}."
        )
    elif outside and not behind:
        yield Verdict("ok", f"By the HorizontalPodAutoscaler {outside}.")
    else:
        size = f"By {outside}" if outside else f"Fixed at {counted(resource.spec.replicas, 'worker')}"
        yield Verdict(
            "warning",
            f"{size}{behind and ', with '}{behind}.",
            "Set autoscaling.maxReplicas, so that the size follows the load.",
        )


_CHECKS: dict[str, Callable[[Patient], Iterator[Verdict]]] = {
    "ghosts": _ghosts,
    "stranded entries": _stranded,
    "consumer names": _names,
    "stream length": _bounds,
    "persistence": lambda patient: _server(patient, "AppendOnlyFile", "The append-only file is on."),
    "eviction": lambda patient: _server(patient, "Eviction", "Redis evicts no keys."),
    "retry limit": _retry_limit,
    "dead letters": _dead_letters,
    "grace period": _grace_period,
    "autoscaling": _autoscaling,
}


def examine(patient: Patient) -> list[Finding]:
    return [Finding(name, *verdict) for name, check in _CHECKS.items() for verdict in check(patient)]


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
