"""Turns a pass's findings into a Status and its Events."""

import time
from collections.abc import Mapping
from datetime import datetime

from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import LastRecovery, Status
from streamherd.api.text import counted
from streamherd.controller.findings import Findings
from streamherd.controller.herd import Herd
from streamherd.controller.keeper import DATA_LOST
from streamherd.controller.recoverer import RELEASED
from streamherd.controller.sizer import Size
from streamherd.kube import children, environment
from streamherd.kube.events import Event
from streamherd.policy import summary, workers
from streamherd.policy.conditions import conditions, timestamp
from streamherd.policy.pods import Pod
from streamherd.policy.scaling import Rates, WorkerState

# A loss is over in a moment, but whoever comes to look should still find it.
_DATA_LOST_SHOWN_FOR = 3600.0
# Pods that start or roll are no news.
_ROUTINE = {"WorkersStarting", "RollingOut", "Suspended"}


def next_status(
    previous: Status,
    resource: StreamConsumerGroup,
    findings: Findings,
    *,
    herd: Herd,
    pods: Mapping[str, Pod],
    size: Size,
    rates: Rates,
    operator: str,
) -> Status:
    """Also adds to the findings an Event for each condition that has come, and for a recovery from one."""
    spec, name, now = resource.spec, resource.metadata.name, time.time()
    lost = previous.condition(DATA_LOST)
    if lost and now - datetime.fromisoformat(lost.last_transition_time).timestamp() < _DATA_LOST_SHOWN_FOR:
        findings.warn(DATA_LOST, Problem(lost.reason, lost.message))
    releases = [event.message for event in findings.events if event.reason == RELEASED]
    ready = len(workers.ordinals_in(WorkerState.READY, pods, now))
    fine = f"Redis answers, with {counted(min(ready, size.replicas), 'worker')} ready."
    seen_all = len(herd.figures) == len(spec.streams)
    known = herd.known
    status = Status(
        observed_generation=resource.metadata.generation,
        replicas=len(pods),
        ready_replicas=ready,
        desired_replicas=size.replicas,
        selector=children.selector(name),
        scaling_reason=size.why,
        dead_letter_stream=environment.dead_letter_stream(spec),
        streams=[
            summary.stream_status(each.name, herd.figures) for each in spec.streams if each.name in known
        ],
        last_recovery=LastRecovery(time=timestamp(now), message=releases[-1])
        if releases
        else previous.last_recovery,
        would_do=findings.would_do or None,
        server=herd.server,
        operator=operator,
        conditions=conditions(
            previous.conditions,
            problem=findings.problem,
            otherwise=("Paused" if size.paused else "Running" if size.replicas else "Idle", fine),
            warnings=findings.warnings,
            generation=resource.metadata.generation,
            now=now,
        ),
        # Old figures would pass for present ones.
        **(
            summary.figures(name, herd.figures, pods, rates, now) if seen_all else {"totals": previous.totals}
        ),
    )
    findings.events += _changes(previous, status)
    return status


def _changes(previous: Status, status: Status) -> list[Event]:
    before = {(condition.type, condition.reason) for condition in previous.conditions}
    events = [
        Event(condition.reason, condition.message, warning=True)
        for condition in status.conditions
        if condition.type != "Ready"
        and condition.reason not in _ROUTINE
        and (condition.type, condition.reason) not in before
    ]
    if previous.condition("Stalled") and not status.condition("Stalled"):
        events.append(Event("Mended", "The resource is no longer stalled."))
    return events
