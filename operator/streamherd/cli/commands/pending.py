"""pending: who holds what."""

import os

from streamherd.api.inspection import PendingEntry, PendingPage, PendingQuestion, Snapshot, SnapshotQuestion
from streamherd.api.text import counted, lasting
from streamherd.cli.display import STRUCTURED, Line, emit, note, show, table
from streamherd.cli.group_client import GroupClient, opened
from streamherd.cli.target import Target
from streamherd.policy.snapshot import CONDEMNED, RELEASED, SUSPECTS, WAITING

_HOLDERS_SHOWN = 10
_STATES = {
    RELEASED: "Released",
    b"": "Released",
    WAITING: "BackingOff",
    SUSPECTS: "Suspect",
    CONDEMNED: "Condemned",
}


async def _entries(source: GroupClient, question: PendingQuestion) -> list[PendingEntry]:
    entries: list[PendingEntry] = []
    while True:
        page = await source.ask("pending", question, PendingPage)
        entries += page.entries
        left = question.limit and question.limit - len(page.entries)
        if page.resume_after is None or left == 0:
            return entries
        question = question.model_copy(update={"after": page.resume_after, "limit": left})


def _state(entry: PendingEntry) -> str:
    state = _STATES.get(entry.consumer, "Held")
    return f"{state}, due in {lasting(entry.due_in)}" if entry.due_in else state


def _holders(seen: Snapshot) -> list[Line]:
    rows = [
        (each.name, each.pending, lasting(each.oldest_held_for), lasting(each.silent_for))
        for each in seen.consumers
        if each.pending
    ]
    return [*table(("CONSUMER", "PENDING", "OLDEST HELD", "IDLE"), rows), Line()] if rows else []


async def pending(
    target: Target, consumer: str | None, held_for: float, limit: int, output: str | None
) -> None:
    name = None if consumer is None else os.fsencode(consumer)
    found: list[tuple[bytes, PendingEntry]] = []
    async with opened(target) as source:
        seen = await source.ask("snapshot", SnapshotQuestion(consumers=_HOLDERS_SHOWN), Snapshot)
        for stream in source.streams:
            # One more than is shown tells whether there are more.
            question = PendingQuestion(
                stream=stream, consumer=name, held_for=held_for, limit=(limit and limit + 1) or None
            )
            found += [(stream, entry) for entry in await _entries(source, question)]
    found.sort(key=lambda pair: int(pair[1].id.partition("-")[0]))
    shown = found[: limit or None]
    filtered = name is not None or held_for > 0

    if output in STRUCTURED:
        items = [
            {
                "stream": stream,
                "id": entry.id,
                "consumer": entry.consumer,
                "state": _STATES.get(entry.consumer, "Held"),
                "heldSeconds": entry.held_for,
                "attempts": entry.attempts,
                "dueInSeconds": entry.due_in,
            }
            for stream, entry in shown
        ]
        emit({"items": items, "complete": len(shown) == len(found)}, output)
    elif not shown:
        note("No pending entry matches." if filtered else "No entries are pending.")
    else:
        rows = [
            (
                entry.id,
                stream,
                None if entry.held_for is None else entry.consumer,
                None if entry.held_for is None else lasting(entry.held_for),
                entry.attempts,
                _state(entry),
            )
            for stream, entry in shown
        ]
        entries = table(("ID", "STREAM", "CONSUMER", "HELD FOR", "ATTEMPTS", "STATE"), rows)
        show(entries if filtered else _holders(seen) + entries, output)
    if len(shown) < len(found):
        note(f"Showing the oldest {counted(limit, 'entry', 'entries')}. --limit 0 shows all.")
