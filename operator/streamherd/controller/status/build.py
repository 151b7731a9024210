"""Turns a pass's result into a Status and its Events."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import SHOWN_FOR, LastRecovery, Status
from streamherd.api.text import counted
from streamherd.controller.passes import Passes
from streamherd.kube import children, environment
from streamherd.kube.events import Event
from streamherd.policy import left_behind, summary, workers
from streamherd.policy.conditions import conditions, timestamp
from streamherd.policy.pods import Pod, WorkerState
from streamherd.policy.scaling import MeasuredRates

# Pods that start or roll are no news, and each loss of entries has an Event of its own.
_NO_EVENT = {Reason.WORKERS_STARTING, Reason.ROLLING_OUT, Reason.SUSPENDED, Reason.ENTRIES_DESTROYED}


def next_status(
    previous: Status,
    resource: StreamConsumerGroup,
    latest: Passes,
    pods: Mapping[str, Pod],
    operator: str,
) -> tuple[Status, list[Event]]:
    """To the result's Events it adds one for each condition that has come, and for the end of a stall."""
    result, size, groups = latest.result, latest.size, latest.groups
    spec, name, now, streams = resource.spec, resource.metadata.name, time.time(), result.streams
    lost, warnings = previous.condition("DataLost"), dict(result.warnings)
    if lost and now - datetime.fromisoformat(lost.last_transition_time).timestamp() < SHOWN_FOR:
        warnings.setdefault("DataLost", Problem(Reason.REDIS_LOST_DATA, lost.message))
    if problem := left_behind.warning(left := groups.leftovers.shown, groups.server):
        warnings["EntriesLeftBehind"] = problem
    releases = [event.message for event in result.events if event.reason is Reason.RELEASED]
    recovery = LastRecovery(time=timestamp(now), message=releases[-1]) if releases else previous.last_recovery
    ready = len(workers.ordinals_in(WorkerState.READY, pods, now))
    state = Reason.RUNNING if size.replicas else Reason.IDLE
    fine = f"Redis answers, with {counted(min(ready, size.replicas), 'worker')} ready."
    known = groups.known
    # Old figures would pass for present ones.
    figures: dict[str, Any] = {"totals": previous.totals}
    if latest.saw_all:
        figures = summary.figures(name, streams, pods, latest.rates or MeasuredRates(), now)
    if latest.rates is None:
        figures["rates"] = None
    # It stays once it is shown, so a resource that has yet to work, perhaps for a mistyped name, shows none.
    dead_letters = environment.dead_letter_stream(spec) if known or previous.dead_letter_stream else None
    status = Status(
        observed_generation=resource.metadata.generation,
        replicas=len(pods),
        ready_replicas=ready,
        desired_replicas=size.replicas,
        ignored_replicas=latest.ignored_scale.replicas,
        selector=children.selector(name),
        scaling_reason=size.message,
        scaling_reason_code=size.reason,
        dead_letter_stream=dead_letters,
        streams=[summary.stream_status(each.name, streams) for each in spec.streams if each.name in known],
        left_behind=left or None,
        last_recovery=recovery,
        would_do=list(result.would_do) or None,
        server=groups.server,
        operator=operator,
        warnings=",".join(sorted(warnings)) or None,
        conditions=conditions(
            previous.conditions,
            problem=result.problem,
            otherwise=(Reason.PAUSED if size.reason is Reason.PAUSED else state, fine),
            warnings=warnings,
            generation=resource.metadata.generation,
            now=now,
        ),
        **figures,
    )
    return status, [*result.events, *_changes(previous, status)]


def _changes(previous: Status, status: Status) -> list[Event]:
    before = {(condition.type, condition.reason) for condition in previous.conditions}
    events = [
        Event(Reason.of(each.reason), each.message, warning=True)
        for each in status.conditions
        if each.type != "Ready" and each.reason not in _NO_EVENT and (each.type, each.reason) not in before
    ]
    if previous.condition("Stalled") and not status.condition("Stalled"):
        events.append(Event(Reason.MENDED, "The resource is no longer stalled."))
    return events
