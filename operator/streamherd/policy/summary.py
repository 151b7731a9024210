"""The streams' figures, summed for the scaler and for status."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from streamherd.api import status
from streamherd.api.text import printable, two_digits
from streamherd.policy import failures
from streamherd.policy.pods import Pod, pod_name_within
from streamherd.policy.scaling import Load, MeasuredRates, WorkerLoad
from streamherd.policy.snapshot import GroupSnapshot, merged_consumers


@dataclass(frozen=True, slots=True, kw_only=True)
class ObservedStream:
    name: str
    snapshot: GroupSnapshot
    undelivered: int
    added: int
    takeable: bool
    """Whether workers can take the released entries."""
    trim_blocked_by: bytes | None = None
    foreign_pods: Set[bytes] = frozenset()

    @property
    def backlog(self) -> int:
        return self.undelivered + self.snapshot.released

    def pod_of(self, consumer: bytes, resource: str) -> str | None:
        """The resource's pod that the consumer is named after, whether or not it exists."""
        return None if consumer in self.foreign_pods else pod_name_within(consumer, resource)


def totals(snapshots: Iterable[GroupSnapshot]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for snapshot in snapshots:
        summed.update(snapshot.totals)
    return summed


def load(
    resource: str,
    streams: Sequence[ObservedStream],
    pods: Mapping[str, Pod],
    *,
    replicas: int,
    at: float,
    now: float,
) -> Load:
    """`at` is monotonic, and `now` is by the pods' clock."""
    holding: Counter[str | None] = Counter()
    held_for: dict[str | None, float] = {}
    for stream in streams:
        for consumer in stream.snapshot.consumers:
            if consumer.pending:
                pod = stream.pod_of(consumer.name, resource)
                holding[pod] += consumer.pending
                held_for[pod] = max(held_for.get(pod, 0), consumer.oldest_held_for)
    held = sum(stream.snapshot.released for stream in streams if not stream.takeable)
    snapshots = [stream.snapshot for stream in streams]
    so_far = totals(snapshots)
    return Load(
        at=at,
        added=sum(stream.added for stream in streams),
        backlog=sum(stream.backlog for stream in streams) - held,
        in_flight=sum(stream.snapshot.in_flight for stream in streams),
        held=held,
        replicas=replicas,
        workers=tuple(
            WorkerLoad(pod.ordinal, pod.state(now), holding[name], held_for.get(name, 0), pod.process)
            for name, pod in pods.items()
        ),
        retrying=sum(each.retrying for each in snapshots),
        given_up=sum(each.condemned for each in snapshots) + so_far["dead_lettered"],
        failed=so_far["failed"],
        retried=so_far["retried"],
        postponed=so_far["postponed"],
        reported=sum(each.outcomes.succeeded for each in snapshots),
        hindrance=failures.hindrance(snapshots),
    )


def _roughly(value: float) -> float:
    """Two digits, so that noise and the mere passing of time cause few writes."""
    return two_digits(value) if value >= 0.005 else 0


def figures(
    resource: str,
    streams: Sequence[ObservedStream],
    pods: Mapping[str, Pod],
    rates: MeasuredRates,
    now: float,
) -> dict[str, Any]:
    """The fields of a Status that come from Redis."""
    snapshots = [stream.snapshot for stream in streams]
    busiest = sorted(merged_consumers(snapshots), key=lambda consumer: (-consumer.pending, consumer.name))

    def state(consumer: bytes) -> str:
        pod = pod_name_within(consumer, resource)
        if any(consumer in stream.foreign_pods for stream in streams):
            return "NotOurs"
        return "Unknown" if pod is None else pods[pod].state(now).value if pod in pods else "Gone"

    return {
        "backlog": sum(stream.backlog for stream in streams),
        "pending": sum(snapshot.in_flight + snapshot.condemned for snapshot in snapshots),
        "retrying": sum(snapshot.retrying for snapshot in snapshots),
        "delayed": sum(snapshot.delayed for snapshot in snapshots),
        "stream_length": sum(snapshot.length for snapshot in snapshots),
        "dead_letters": max(snapshot.dead_letters for snapshot in snapshots),
        "oldest_waiting_seconds": int(_roughly(max(snapshot.oldest_waiting_age for snapshot in snapshots))),
        "rates": status.Rates(
            arrivals=_roughly(rates.arrivals),
            completions=_roughly(rates.completions),
            failures=_roughly(rates.failures),
            per_worker=rates.per_worker and two_digits(rates.per_worker),
        ),
        "commonest_error": failures.commonest_error(snapshots),
        "consumers": [
            status.ConsumerStatus(name=printable(each.name), pending=each.pending, state=state(each.name))
            for each in busiest[: status.MAX_CONSUMERS_SHOWN]
        ],
        "totals": status.Totals(**totals(snapshots)),
    }


def stream_status(name: str, streams: Sequence[ObservedStream]) -> status.StreamStatus:
    for stream in streams:
        if stream.name == name:
            return status.StreamStatus(
                name=name,
                length=stream.snapshot.length,
                backlog=stream.backlog,
                pending=stream.snapshot.in_flight + stream.snapshot.condemned,
                trim_blocked_by=printable(stream.trim_blocked_by) if stream.trim_blocked_by else None,
            )
    return status.StreamStatus(name=name)
