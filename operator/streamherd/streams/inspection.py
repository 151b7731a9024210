"""Answers to the plugin's questions: from the operator, or on a laptop that reaches Redis itself."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from streamherd.api import inspection as wire
from streamherd.api.problem import Problem, Reason
from streamherd.api.text import printable
from streamherd.policy.snapshot import HOLDING, GroupSnapshot, merged_consumers
from streamherd.streams import durability
from streamherd.streams.backlog import Backlog
from streamherd.streams.dead_letters import SLICE_SECONDS, DeadLetters
from streamherd.streams.group import PAGE, Group

_MOST_PENDING_ROWS = 10_000


async def _figures(group: Group, snapshot: GroupSnapshot, thorough: bool) -> wire.StreamFigures:
    oldest = await group.run_script("list_pending", "-") if snapshot.pending else []
    return wire.StreamFigures(
        name=group.keys.stream,
        kind=snapshot.kind,
        group_exists=snapshot.cursor is not None,
        length=snapshot.length,
        trimmed=None if snapshot.added is None else snapshot.added > snapshot.length,
        lag_known=snapshot.lag is not None,
        undelivered=await Backlog().undelivered(group, snapshot) if thorough else snapshot.counted,
        oldest_waiting_age=snapshot.oldest_waiting_age,
        released=snapshot.released,
        most_deliveries=max((row[3] for row in oldest), default=0),
        managed=snapshot.owner is not None,
    )


async def snapshot(groups: Sequence[Group], question: wire.SnapshotQuestion) -> wire.Snapshot:
    snapshots = [await group.observe() for group in groups]
    consumers = sorted(merged_consumers(snapshots), key=lambda each: (-each.pending, each.silent_for))
    leased = {name for each in snapshots for name in each.leased}
    also = set(question.also)
    return wire.Snapshot(
        now=snapshots[0].now,
        streams=[
            await _figures(group, snapshot, question.thorough)
            for group, snapshot in zip(groups, snapshots, strict=True)
        ],
        consumers=[
            wire.ConsumerFigures(
                name=each.name,
                pending=each.pending,
                silent_for=each.silent_for,
                oldest_held_for=each.oldest_held_for,
                leased=each.name in leased,
            )
            for rank, each in enumerate(consumers)
            if question.consumers is None or rank < question.consumers or each.name in also
        ],
        consumer_count=len(consumers),
        dead_letter_stream=groups[0].keys.dead_letters,
        dead_letter_kind=snapshots[0].dead_letter_kind,
        dead_letters=snapshots[0].dead_letters,
    )


async def server_risks(groups: Sequence[Group], _: wire.Question) -> wire.Durability:
    info = await durability.server_info(groups[0])
    found = durability.risks(info).items()
    risks = [wire.Risk(reason=reason, message=cause, remedy=remedy) for reason, (cause, remedy) in found]
    return wire.Durability(known="aof_enabled" in info, risks=risks)


async def pending(groups: Sequence[Group], question: wire.PendingQuestion) -> wire.PendingPage:
    group = next((group for group in groups if group.keys.stream == question.stream), None)
    if group is None:
        raise Problem(
            Reason.NOT_FOUND, f"The group does not read a stream named {printable(question.stream)}."
        )
    consumer = [] if question.consumer is None else [question.consumer]
    limit = min(question.limit or _MOST_PENDING_ROWS, _MOST_PENDING_ROWS)
    deadline = time.monotonic() + SLICE_SECONDS
    entries: list[wire.PendingEntry] = []
    after = question.after
    while time.monotonic() < deadline:
        # XPENDING's own IDLE filter walks the whole list in one go, and would block Redis.
        rows = await group.run_script("list_pending", f"({after}" if after else "-", *consumer)
        for entry_id, holder, idle, attempts, due_in in rows:
            after = entry_id.decode()
            held_for = None if holder in HOLDING or idle < 0 else idle / 1000
            if (held_for or 0) < question.held_for:
                continue
            due_in = None if due_in is None else due_in / 1000
            entries.append(
                wire.PendingEntry(
                    id=after, consumer=holder, held_for=held_for, attempts=attempts, due_in=due_in
                )
            )
            if len(entries) == limit:
                return wire.PendingPage(entries=entries, resume_after=after)
        if len(rows) < PAGE:
            return wire.PendingPage(entries=entries, resume_after=None)
    return wire.PendingPage(entries=entries, resume_after=after)


class Operation(NamedTuple):
    question: type[wire.Question]
    answer: Callable[[Sequence[Group], Any], Awaitable[wire.Payload]]


OPERATIONS = {
    "snapshot": Operation(wire.SnapshotQuestion, snapshot),
    "durability": Operation(wire.Question, server_risks),
    "pending": Operation(wire.PendingQuestion, pending),
    "letter-range": Operation(wire.Question, lambda groups, _: DeadLetters(groups).range()),
    "letters": Operation(wire.LetterQuestion, lambda groups, asked: DeadLetters(groups).read(asked)),
    "replay": Operation(wire.LetterQuestion, lambda groups, asked: DeadLetters(groups).replay(asked)),
    "purge": Operation(wire.LetterQuestion, lambda groups, asked: DeadLetters(groups).purge(asked)),
}
