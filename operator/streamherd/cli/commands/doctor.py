"""doctor: gathering what the checklist needs, and showing its findings."""

import asyncio
import os
from collections import Counter
from contextlib import aclosing
from typing import TYPE_CHECKING

import click

from streamherd.api import names
from streamherd.api.inspection import Durability, Question, Snapshot, SnapshotQuestion
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.text import counted, printable
from streamherd.cli.display import STRUCTURED, Line, emit, note, show
from streamherd.cli.exits import Exit
from streamherd.cli.group_client import GroupClient, bare_redis, direct
from streamherd.cli.target import Target
from streamherd.policy.doctor import DoctorInput, Finding, examine, reported

if TYPE_CHECKING:
    from streamherd.cli.cluster import Cluster

Reports = dict[str, list[Finding]]

_MARKS = {
    "ok": ("ok", "green"),
    "unknown": ("?", ""),
    "warning": ("WARN", "yellow"),
    "failure": ("FAIL", "red"),
}
_AT_ONCE = 4


async def _facts(source: GroupClient) -> tuple[Snapshot, Durability]:
    seen = await source.ask("snapshot", SnapshotQuestion(thorough=True), Snapshot)
    return seen, await source.ask("durability", Question(), Durability)


async def _bare(target: Target, url: str, silent_after: float) -> Reports:
    from streamherd.streams import discovery
    from streamherd.streams.client.endpoint import Endpoint

    async with bare_redis(url) as client:
        everything = await discovery.streams_in(client)
        found = {
            (stream, group): await _facts(direct(client, [stream], group))
            for stream in [os.fsencode(stream) for stream in target.streams] or everything
            for group in await discovery.groups_on(client, stream)
            if target.group is None or os.fsencode(target.group) == group
        }
        narrowed = target.streams or target.group
        readers = 0 if narrowed else await discovery.waiting_readers(client, Endpoint.from_url(url).db)
    if not found:
        raise Problem(
            Reason.NOT_FOUND,
            f"No {'such ' if narrowed else ''}consumer group is in this database, which has "
            f"{counted(len(everything), 'stream')}. Check the database number, any names, "
            "and the user's rights.",
        )
    active = sum(each.silent_for <= silent_after for seen, _ in found.values() for each in seen.consumers)
    return {
        f"{printable(group)} on {printable(stream)}": examine(
            DoctorInput(
                seen=seen,
                durability=durability,
                silent_after=silent_after,
                other_streams=everything,
                # Before Redis 7.2 a reader has no name in the group until it has been given an entry.
                spare_readers=max(readers - active, 0) if seen.consumers else 0,
            )
        )
        for (stream, group), (seen, durability) in found.items()
    }


async def _one(cluster: "Cluster", group: StreamConsumerGroup, silent_after: float) -> list[Finding]:
    from streamherd.cli.operator_client import OperatorClient
    from streamherd.kube.paths import AUTOSCALERS

    name, namespace = group.metadata.name, group.metadata.namespace
    try:
        async with aclosing(OperatorClient(cluster, group)) as client:
            seen, durability = await _facts(GroupClient(name, [], group, client.ask))
    except Problem as problem:
        if problem.reason == Reason.FORBIDDEN:
            raise
        told = reported(group)
        if any(finding.remedy == problem.message for finding in told):
            return told
        return [*told, Finding("reachable", "failure", "Redis could not be examined.", problem.message)]
    scalers = await cluster.list_if_allowed(AUTOSCALERS.path(namespace))
    facts = DoctorInput(
        seen=seen,
        durability=durability,
        silent_after=silent_after,
        resource=group,
        pods=await cluster.api.living_pods(group.metadata.namespace),
        outside_scalers=[
            scaler["metadata"]["name"]
            for scaler in scalers or ()
            if {"kind": names.KIND, "name": name}.items() <= scaler["spec"]["scaleTargetRef"].items()
        ],
    )
    return reported(group) + examine(facts)


async def _live(target: Target, silent_after: float) -> Reports:
    from streamherd.cli.cluster import connected

    if target.streams or target.group:
        raise click.UsageError("--stream and --group go with a Redis URL.")
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(group: StreamConsumerGroup) -> tuple[str, list[Finding]]:
        async with turns:
            return f"{group.metadata.namespace}/{group.metadata.name}", await _one(
                cluster, group, silent_after
            )

    async with connected(target) as cluster:
        groups = await cluster.groups()
        if not groups:
            raise cluster.no_groups()
        return dict(await asyncio.gather(*map(in_turn, groups)))


def _lines(subject: str, findings: list[Finding]) -> list[Line]:
    lines = [Line(subject, "bold")]
    for finding in findings:
        mark, colour = _MARKS[finding.level]
        lines.append(Line(finding.message, colour, lead=f"  {mark:<6}{finding.check:<18}"))
        if finding.remedy:
            lines.append(Line(finding.remedy, lead=f"{'-> ':>26}"))
    return [*lines, Line()]


async def doctor(target: Target, silent_for: float, strict: bool, output: str | None) -> int:
    reports = await (_bare(target, target.url, silent_for) if target.url else _live(target, silent_for))
    levels = Counter(finding.level for findings in reports.values() for finding in findings)
    if output in STRUCTURED:
        items = [
            {"group": subject, "findings": [finding._asdict() for finding in findings]}
            for subject, findings in reports.items()
        ]
        emit({"items": items}, output)
    else:
        total = f"{counted(levels['failure'], 'failure')}, {counted(levels['warning'], 'warning')}."
        show([*(line for report in reports.items() for line in _lines(*report)), Line(total, "bold")], output)
        if target.url and (levels["failure"] or levels["warning"]):
            note("To hand a group to Streamherd, start with `kubectl scg init DEPLOYMENT`.")
    return Exit.NEEDS_ATTENTION if levels["failure"] or (strict and levels["warning"]) else 0
