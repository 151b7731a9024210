"""Prometheus metrics, worked out from the latest reports when they are scraped. Reconciling pays nothing."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    InfoMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from streamherd.api.spec import Spec
from streamherd.api.status import Status, Totals
from streamherd.api.text import printable
from streamherd.controller.http.health import Health
from streamherd.kube.inventory import Key
from streamherd.policy.snapshot import Consumer, GroupSnapshot, merged_consumers

BUSIEST_CONSUMERS = 10
QUIET_AFTER = 60.0

_GROUP = ("namespace", "scg")
_NOT_ENTRIES = {"ghosts_deleted": "ghosts_deleted", "failed": "failed_deliveries"}
_ERROR_SOURCES = ("redis", "kubernetes", "internal")


@dataclass(frozen=True, slots=True)
class Report:
    """What the operator last saw of one resource."""

    spec: Spec
    status: Status
    """As of the latest pass, which may be newer than what the API server has."""
    snapshots: Mapping[str, GroupSnapshot]
    """By stream name. Empty while Redis is out of reach."""


_Gauges = Mapping[str, tuple[str, Callable[[Report], float | None]]]


_ALWAYS: _Gauges = {
    "group_ready": ("1 while Redis answers and the wanted pods are ready.", lambda r: r.status.ready),
    "redis_up": ("1 while the operator can read the group in Redis.", lambda r: bool(r.snapshots)),
    "desired_replicas": ("Worker pods that are wanted.", lambda r: r.status.desired_replicas),
    "ready_replicas": ("Worker pods that are ready.", lambda r: r.status.ready_replicas),
    "max_replicas": (
        "The most workers allowed: maxReplicas, or the fixed size.",
        lambda r: r.spec.autoscaling.max_replicas if r.spec.autoscaling else r.spec.replicas,
    ),
}

# Left out while Redis is out of reach: a gap in a graph is honest, and a flat line is not.
_FROM_REDIS: _Gauges = {
    "backlog_entries": ("Entries waiting for a worker.", lambda r: r.status.backlog),
    "pending_entries": ("Entries that workers hold.", lambda r: r.status.pending),
    "unclaimed_entries": (
        "Released entries that no worker has taken yet.",
        lambda r: sum(snapshot.released for snapshot in r.snapshots.values()),
    ),
    "retrying_entries": ("Entries waiting for their next attempt.", lambda r: r.status.retrying),
    "delayed_entries": ("Entries published with a delay and not yet due.", lambda r: r.status.delayed),
    "dead_letter_entries": ("Entries in the dead-letter stream.", lambda r: r.status.dead_letters),
    "oldest_waiting_age_seconds": (
        "Age of the oldest entry of the backlog.",
        lambda r: max(snapshot.oldest_waiting_age for snapshot in r.snapshots.values()),
    ),
    "arrivals_per_second": (
        "Entries added each second.",
        lambda r: r.status.rates.arrivals if r.status.rates else None,
    ),
    "completions_per_second": (
        "Entries finished with success each second.",
        lambda r: r.status.rates.completions if r.status.rates else None,
    ),
    "failures_per_second": (
        "Deliveries that failed each second.",
        lambda r: r.status.rates.failures if r.status.rates else None,
    ),
    "worker_completions_per_second": (
        "Entries that one busy worker finishes each second, once measured.",
        lambda r: r.status.rates.per_worker if r.status.rates else None,
    ),
}


def _telling(consumers: list[Consumer]) -> set[Consumer]:
    """A bounded choice in which busy consumers cannot crowd out one that has gone quiet."""
    holders = [consumer for consumer in consumers if consumer.pending]
    quiet = [consumer for consumer in holders if consumer.silent_for > QUIET_AFTER]
    return {
        consumer
        for candidates in (holders, quiet)
        for consumer in heapq.nlargest(BUSIEST_CONSUMERS, candidates, key=lambda each: each.pending)
    }


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"streamherd_{name}", description, labels=(*_GROUP, *labels))


def _gauges(gauges: _Gauges, reports: Mapping[Key, Report]) -> Iterator[Metric]:
    for name, (description, read) in gauges.items():
        family = _gauge(name, description)
        for key, report in reports.items():
            if (value := read(report)) is not None:
                family.add_metric(key, value)
        yield family


def _totals(reports: Mapping[Key, Report]) -> Iterator[Metric]:
    for total, field in Totals.model_fields.items():
        name = _NOT_ENTRIES.get(total, f"{total}_entries")
        family = CounterMetricFamily(f"streamherd_{name}", field.description or "", labels=_GROUP)
        for key, report in reports.items():
            family.add_metric(key, sum(each.totals.get(total, 0) for each in report.snapshots.values()))
        yield family


def _conditions(reports: Mapping[Key, Report]) -> Metric:
    family = _gauge(
        "group_condition", "1 for each condition that is true, other than Ready.", "type", "reason"
    )
    for key, report in reports.items():
        for condition in report.status.conditions:
            if condition.status == "True" and condition.type != "Ready":
                family.add_metric((*key, condition.type, condition.reason), 1)
    return family


def _streams(reports: Mapping[Key, Report]) -> Metric:
    family = _gauge("stream_length_entries", "Entries in the stream.", "stream")
    for key, report in reports.items():
        for stream, snapshot in report.snapshots.items():
            family.add_metric((*key, stream), snapshot.length)
    return family


def _consumers(reports: Mapping[Key, Report]) -> tuple[Metric, ...]:
    count = _gauge("consumers", "Consumer names in the group.")
    pending = _gauge("consumer_pending_entries", "Entries that the consumer holds.", "consumer")
    idle = _gauge("consumer_idle_seconds", "Time since the consumer read or renewed its lease.", "consumer")
    for key, report in reports.items():
        consumers = merged_consumers(report.snapshots.values())
        count.add_metric(key, len(consumers))
        # Long names can be cut to one label, and a repeated series would fail the whole scrape.
        labelled = {
            printable(each.name): each for each in sorted(_telling(consumers), key=lambda c: c.pending)
        }
        for label, consumer in labelled.items():
            pending.add_metric((*key, label), consumer.pending)
            idle.add_metric((*key, label), consumer.silent_for)
    return count, pending, idle


def _operator(health: Health, groups: int) -> Iterator[Metric]:
    prefix = "streamherd_operator"
    yield InfoMetricFamily(f"{prefix}_build", "The operator's version.", {"version": version("streamherd")})
    yield GaugeMetricFamily(f"{prefix}_leading", "1 on the replica that acts.", health.leading)
    yield GaugeMetricFamily(f"{prefix}_stuck_loops", "Loops that have stopped turning.", len(health.stuck()))
    yield GaugeMetricFamily(f"{prefix}_groups", "Groups that this replica looks after.", groups)
    yield SummaryMetricFamily(
        f"{prefix}_reconcile_duration_seconds", "Passes over a group.", health.passes, health.pass_seconds
    )
    errors = CounterMetricFamily(f"{prefix}_reconcile_errors", "Failed passes.", labels=["source"])
    for source in _ERROR_SOURCES:
        errors.add_metric([source], health.errors[source])
    yield errors


class _Collector(Collector):
    def __init__(self, reports: Mapping[Key, Report], health: Health) -> None:
        self._reports, self._health = reports, health

    def collect(self) -> Iterator[Metric]:
        # A copy, since this runs in a thread. A standby's reports are left over from when it led.
        reports = dict(self._reports) if self._health.leading else {}
        reachable = {key: report for key, report in reports.items() if report.snapshots}
        yield from _operator(self._health, len(reports))
        yield from _gauges(_ALWAYS, reports)
        yield _conditions(reports)
        yield from _gauges(_FROM_REDIS, reachable)
        yield from _totals(reachable)
        yield _streams(reachable)
        yield from _consumers(reachable)


def registry(reports: Mapping[Key, Report], health: Health) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_Collector(reports, health))
    ProcessCollector(registry=metrics)
    return metrics
