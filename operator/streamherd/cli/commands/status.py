"""status and top: gathering what they show."""

import asyncio
import time
from collections import defaultdict
from contextlib import aclosing, suppress
from typing import Any

from rich.console import Console
from rich.live import Live

from streamherd.api.inspection import Question, Snapshot, SnapshotQuestion
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.cli import display
from streamherd.cli.cluster import Cluster, connected, problem_of
from streamherd.cli.commands import status_layout as layout
from streamherd.cli.commands.status_layout import GroupDetails, History
from streamherd.cli.display import STRUCTURED, Line
from streamherd.cli.exits import Exit
from streamherd.cli.operator_client import OperatorClient
from streamherd.cli.target import Target
from streamherd.kube.client import KubeError
from streamherd.kube.paths import EVENTS
from streamherd.policy.pods import pod_name_of

_BUSIEST = 20
# Short, since the resource's own status is there to show in its place.
_PATIENCE = 5
_SHORTEST_INTERVAL = 0.2


async def _ask(cluster: Cluster, group: StreamConsumerGroup, operation: str, question: Question) -> Any:
    """The operator's answer, or the Problem that stands in its way."""
    async with aclosing(OperatorClient(cluster, group)) as client:
        try:
            return await client.ask(operation, question, _PATIENCE)
        except Problem as problem:
            return problem


async def _details(cluster: Cluster, group: StreamConsumerGroup) -> GroupDetails:
    name, status = group.metadata.name, group.status
    ours = [f"{name}-{ordinal}".encode() for ordinal in range(max(status.replicas, status.desired_replicas))]
    pods, answer = await asyncio.gather(
        cluster.pods(group), _ask(cluster, group, "snapshot", SnapshotQuestion(consumers=_BUSIEST, also=ours))
    )
    if isinstance(answer, Problem):
        return GroupDetails(group, pods, None, answer)
    live, own = Snapshot.model_validate(answer), {pod["metadata"]["name"] for pod in pods}
    if all(pod_name_of(consumer.name, name) in own for consumer in live.consumers):
        return GroupDetails(group, pods, live, None)
    return GroupDetails(
        group, pods, live, None, await cluster.api.living_pods(group.metadata.namespace) - own
    )


async def _silent_operators(cluster: Cluster, groups: list[StreamConsumerGroup]) -> list[Problem]:
    """Without its operator a group's status stays as it was, and may well say Ready."""
    one_of_each = {group.status.operator: group for group in groups if group.status.operator}
    asked = (_ask(cluster, group, "clock", Question()) for group in one_of_each.values())
    problems = (answer for answer in await asyncio.gather(*asked) if isinstance(answer, Problem))
    return [problem for problem in problems if problem.reason is Reason.OPERATOR_UNREACHABLE]


async def status(target: Target, output: str | None) -> int:
    async with connected(target) as cluster:
        groups = await cluster.groups()
        if target.name and len(groups) == 1:
            return await _status_of_one(cluster, groups[0], output)
        silent = await _silent_operators(cluster, groups)
    if output in STRUCTURED:
        display.emit({"items": [layout.summary(group) for group in groups]}, output)
    elif groups:
        display.show(layout.fleet(groups, target.all_namespaces), output)
    else:
        display.note(cluster.no_groups().message)
    for problem in silent:
        display.note(layout.staleness(problem))
    return 0 if all(map(layout.is_well, groups)) and not silent else Exit.NEEDS_ATTENTION


async def _status_of_one(cluster: Cluster, group: StreamConsumerGroup, output: str | None) -> int:
    about_it = f"involvedObject.uid={group.metadata.uid}"
    details, events = await asyncio.gather(
        _details(cluster, group),
        cluster.list_if_allowed(EVENTS.path(group.metadata.namespace), fieldSelector=about_it),
    )
    if output in STRUCTURED:
        display.emit(layout.document(details), output)
    else:
        now = time.time()
        display.show(layout.detail(details, now) + layout.recent_events(events or [], now), output)
    # Lacking the right to reach the operator says nothing against the group.
    reachable = not details.trouble or details.trouble.reason == Reason.FORBIDDEN
    return 0 if layout.is_well(group) and reachable else Exit.NEEDS_ATTENTION


async def _frame(cluster: Cluster, histories: dict[str, History], width: int) -> list[Line]:
    groups = await cluster.groups()
    if not groups:
        raise cluster.no_groups()
    for group in groups:
        histories[group.metadata.uid].append(group.status)
    if len(groups) == 1:
        return layout.detail(
            await _details(cluster, groups[0]), time.time(), histories[groups[0].metadata.uid], width
        )
    groups.sort(key=lambda group: (layout.is_well(group), -(group.status.backlog or 0)))
    warnings = [Line(layout.staleness(each), "red") for each in await _silent_operators(cluster, groups)]
    return warnings + layout.fleet(groups, cluster.target.all_namespaces, histories)


async def top(target: Target, interval: float, frames: int | None) -> None:
    console = Console()
    histories: dict[str, History] = defaultdict(layout.new_history)
    interval = max(interval, _SHORTEST_INTERVAL)
    async with connected(target) as cluster:
        lines = await _frame(cluster, histories, console.width)
        if not console.is_terminal or frames:
            for _ in range((frames or 1) - 1):
                display.show([*lines, Line()])
                await asyncio.sleep(interval)
                lines = await _frame(cluster, histories, console.width)
            display.show(lines)
            return
        trouble: list[Line] = []
        with Live(console=console, screen=True, auto_refresh=False) as live, suppress(asyncio.CancelledError):
            while True:
                heading = Line(f"{time.strftime('%H:%M:%S')}, every {interval:g}s. Ctrl-C leaves.", "dim")
                live.update(
                    display.styled([heading, *trouble, *lines][: console.height], console.width), refresh=True
                )
                await asyncio.sleep(interval)
                try:
                    lines, trouble = await _frame(cluster, histories, console.width), []
                except KubeError as error:
                    trouble = [Line(f"What follows is old. {problem_of(error)}", "red")]
