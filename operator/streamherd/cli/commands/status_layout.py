"""How status and top lay out what they have gathered."""

from collections import deque
from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple

from streamherd.api.inspection import Snapshot
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import Condition, Status
from streamherd.api.text import counted, entries, lasting
from streamherd.cli.display import LABEL_WIDTH, Line, cell, labelled, sparkline, table
from streamherd.kube.client import Json
from streamherd.kube.pods import epoch, parse_pod, resource_of
from streamherd.policy.doctor import SUSPICIOUS_SILENCE, WORK_NOT_DONE, entries_in_trouble
from streamherd.policy.pods import pod_among, pod_name_within

History = deque[Status]

_EVENTS_SHOWN = 5
_COLUMNS = "NAMESPACE NAME STATE WORKERS BACKLOG OLDEST PENDING DEAD IN/S OUT/S FAILED/S"
_TRENDS: dict[str, Callable[[Status], float | None]] = {
    "Backlog": lambda status: status.backlog,
    "Pending": lambda status: status.pending,
    "In /s": lambda status: status.rates.arrivals if status.rates else None,
    "Out /s": lambda status: status.rates.completions if status.rates else None,
    "Failed /s": lambda status: status.rates.failures if status.rates else None,
    "Ready pods": lambda status: status.ready_replicas,
}


class GroupDetails(NamedTuple):
    group: StreamConsumerGroup
    pods: list[Json]
    live: Snapshot | None
    trouble: Problem | None
    """Why there are no live figures."""
    other_pods: Set[str] = frozenset()
    """The namespace's living pods that are not the group's, if any consumer might be one."""


def new_history() -> History:
    return deque(maxlen=120)


def is_well(group: StreamConsumerGroup) -> bool:
    return group.status.ready and not entries_in_trouble(group)


def staleness(problem: Problem) -> str:
    return f"Figures may be old, and nothing is being recovered or scaled. {problem}"


def _state(group: StreamConsumerGroup) -> str:
    ready = group.status.condition("Ready")
    if ready is None:
        return "NotSeen"
    if group.status.condition("Suspended"):
        return "Suspended"
    if ready.status != "True" or ready.reason == "Paused":
        return ready.reason
    return next(filter(group.status.condition, WORK_NOT_DONE), "Ready")


def _warnings(status: Status) -> list[Condition]:
    return [each for each in status.conditions if each.type not in ("Ready", "Reconciling", "Stalled")]


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(group: StreamConsumerGroup) -> dict[str, Any]:
    return {
        "namespace": group.metadata.namespace,
        "name": group.metadata.name,
        "ready": group.status.ready,
        "status": group.status.model_dump(exclude_none=True),
    }


def fleet(
    groups: list[StreamConsumerGroup], with_namespace: bool, histories: Mapping[str, History] | None = None
) -> list[Line]:
    headers = _COLUMNS.split()
    rows = []
    for group in groups:
        status = group.status
        row = [
            group.metadata.namespace,
            group.metadata.name,
            _state(group),
            f"{status.ready_replicas}/{status.desired_replicas}",
            cell(status.backlog),
            lasting(status.oldest_waiting_seconds) if status.oldest_waiting_seconds else "-",
            cell(status.pending),
            cell(status.dead_letters),
            *(_figure(_TRENDS[rate](status)) for rate in ("In /s", "Out /s", "Failed /s")),
        ]
        if histories:
            row.append(sparkline([each.backlog for each in histories[group.metadata.uid]][-20:]))
        rows.append([*row, ",".join(each.type for each in _warnings(status))])
    headers += ["BACKLOG TREND", "WARNINGS"] if histories else ["WARNINGS"]
    first = 0 if with_namespace else 1
    return table(headers[first:], [row[first:] for row in rows])


def _workers(details: GroupDetails) -> list[dict[str, Any]]:
    """Each pod beside its consumer, then the consumers that have no pod."""
    name, live = details.group.metadata.name, details.live
    figures: dict[bytes, dict[str, Any]] = {}
    if live:
        for each in live.consumers:
            held = each.oldest_held_for if each.pending else None
            figures[each.name] = {
                "pending": each.pending,
                "oldestHeldSeconds": held,
                "idleSeconds": each.silent_for,
            }
    else:
        figures = {
            each.name.encode(): {"pending": each.pending} for each in details.group.status.consumers or ()
        }
    pods = [(parse_pod(raw), raw) for raw in details.pods if resource_of(raw) == name]
    workers = []
    for pod, raw in sorted(pods, key=lambda pair: pair[0].ordinal):
        workers.append(
            {
                "name": pod.name,
                "pod": pod.reported_state.name.capitalize(),
                "restarts": sum(each["restartCount"] for each in raw["status"].get("containerStatuses", ())),
                "node": raw["spec"].get("nodeName"),
                **figures.pop(pod.name.encode(), {}),
            }
        )
    states = {worker["name"]: worker["pod"] for worker in workers}
    for consumer, held_by_it in figures.items():
        pod_name = pod_name_within(consumer, name)
        state = states.get(pod_name, "Gone") if pod_name else "NoPod"
        if pod_among(consumer, details.other_pods | states.keys()) in details.other_pods:
            state = "NotOurs"
        workers.append({"name": consumer, "pod": state, **held_by_it})
    return workers


def document(details: GroupDetails) -> dict[str, Any]:
    trouble = details.trouble
    missing = {"noLiveFigures": {"reason": trouble.reason, "message": trouble.message}} if trouble else {}
    return summary(details.group) | {"workers": _workers(details), **missing}


def _worker_table(details: GroupDetails) -> list[Line]:
    workers = _workers(details)
    if not workers:
        return []
    rows = [
        (
            each["name"],
            each["pod"],
            each.get("restarts"),
            each.get("pending"),
            *(
                None if each.get(key) is None else lasting(each[key])
                for key in ("oldestHeldSeconds", "idleSeconds")
            ),
            each.get("node"),
        )
        for each in workers
    ]
    lines = [Line(), *table(("CONSUMER", "POD", "RESTARTS", "PENDING", "OLDEST HELD", "IDLE", "NODE"), rows)]
    if details.live and (hidden := details.live.consumer_count - len(details.live.consumers)):
        lines.append(Line(f"and {counted(hidden, 'more consumer')}", "dim"))
    return lines


def _alarms(details: GroupDetails) -> list[Line]:
    group, trouble = details.group, details.trouble
    ready = group.status.condition("Ready")
    lines = []
    if trouble and trouble.reason == Reason.OPERATOR_UNREACHABLE:
        lines.append(Line(staleness(trouble) if ready else trouble.message, "red"))
    elif trouble and not (ready and ready.reason == trouble.reason):
        lines.append(Line(f"No live figures. {trouble}", "yellow"))
    if ready and ready.status != "True":
        lines.append(Line(f"{ready.reason}: {ready.message}", "red"))
    if ready and group.status.observed_generation != group.metadata.generation:
        lines.append(Line("The operator has not yet seen the latest change to spec.", "yellow"))
    lines += [
        Line(f"{'/'.join(dict.fromkeys([each.type, each.reason]))}: {each.message}", "yellow")
        for each in _warnings(group.status)
    ]
    return lines + [Line(f"Would do: {step}", "yellow") for step in group.status.would_do or ()]


def _retry_of_held(details: GroupDetails) -> str:
    """Only ackTimeout ends the hold of a worker without a lease that has failed and says nothing."""
    holders = (each for each in details.live.consumers if not each.leased) if details.live else ()
    longest = max((each.oldest_held_for for each in holders), default=0)
    if longest < SUSPICIOUS_SILENCE:
        return ""
    timeout = details.group.spec.recovery.ack_timeout
    left = max(timeout.seconds - longest, 0)
    when = "never retried" if timeout == "Never" else f"retried in {lasting(left)}"
    return f"{lasting(longest)}. If it stays unacknowledged it is {when}; recovery.ackTimeout sets that."


def _flow(status: Status) -> list[Line]:
    if status.backlog is None:
        return []
    age, rates = status.oldest_waiting_seconds, status.rates
    later = [(status.retrying, "waiting for a retry"), (status.delayed, "delayed")]
    per_worker = f", {_figure(rates.per_worker)}/s for one busy worker" if rates and rates.per_worker else ""
    failed = f", {_figure(rates.failures)}/s failed" if rates and rates.failures else ""
    flow = f"{_figure(rates.arrivals)}/s in, {_figure(rates.completions)}/s out" if rates else ""
    waiting = "".join(f", {count:,} {what}" for count, what in later if count)
    facts = {
        "Backlog": f"{status.backlog:,} waiting" + (f", the oldest for {lasting(age)}" if age else ""),
        "Pending": f"{cell(status.pending)} with workers{waiting}",
        "Rates": flow + failed + per_worker,
    }
    return labelled(facts.items())


def _trends(history: History, width: int) -> list[Line]:
    lines = []
    for label, read in _TRENDS.items():
        values = [read(status) for status in history][-max(width - LABEL_WIDTH - 12, 10) :]
        lines.append(
            Line(f"{label:<{LABEL_WIDTH}}{_figure(values[-1]):<12}{sparkline(values)}", "cyan", True)
        )
    return lines


def detail(details: GroupDetails, now: float, history: History | None = None, width: int = 0) -> list[Line]:
    group, live = details.group, details.live
    namespace, name, spec, status = group.metadata.namespace, group.metadata.name, group.spec, group.status
    scaling = spec.autoscaling
    limits = f" (autoscaling {scaling.min_replicas} to {scaling.max_replicas})" if scaling else ""
    dead = live.dead_letters if live else status.dead_letters
    released = sum(stream.released for stream in live.streams) if live else 0
    totals = status.totals.model_dump(by_alias=False) if status.totals else {}
    recovery = status.last_recovery
    stale = details.trouble and details.trouble.reason == Reason.OPERATOR_UNREACHABLE and status.conditions
    state = f"{_state(group)}, when last seen" if stale else _state(group)
    colour = "green" if is_well(group) and not stale else "red"
    size = {
        "Group": f"{spec.group} on {', '.join(stream.name for stream in spec.streams)}",
        "Workers": f"{status.ready_replicas} of {status.desired_replicas} ready{limits}",
        "Why this size": status.scaling_reason,
    }
    recovered = {
        "Longest held": _retry_of_held(details),
        "Usual error": status.commonest_error,
        "Released": f"{entries(released)} to be claimed or requeued" if released else None,
        "Dead letters": cell(dead) + (f" (kubectl scg dlq list {name} -n {namespace})" if dead else ""),
        "So far": ", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in totals.items() if count),
        "Last recovery": f"{_ago(recovery.time, now)} ago: {recovery.message}" if recovery else None,
    }
    return [
        Line(f"{namespace}/{name}: {state}", f"bold {colour}"),
        *_alarms(details),
        Line(),
        *labelled(size.items()),
        *(_trends(history, width) if history else _flow(status)),
        *labelled(recovered.items()),
        *_worker_table(details),
    ]


def _ago(moment: str, now: float) -> str:
    return lasting(max(now - (epoch(moment) or now), 0))


def recent_events(events: list[Json], now: float) -> list[Line]:
    def when(event: Json) -> str:
        return str(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])

    rows = [
        (_ago(when(event), now), event.get("reason"), event.get("message"))
        for event in sorted(events, key=when)[-_EVENTS_SHOWN:]
    ]
    return [Line(), *table(("AGO", "EVENT", "MESSAGE"), rows)] if rows else []
