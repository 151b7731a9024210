"""The dlq commands."""

import base64
import sys
from collections import Counter
from contextlib import aclosing, suppress
from typing import Any

import click

from streamherd.api.inspection import Letter
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.spec import Recovery
from streamherd.api.text import counted, lasting, printable
from streamherd.cli import display
from streamherd.cli.commands.dlq_choice import Choice, chosen, missing_letters
from streamherd.cli.display import STRUCTURED, Line, emit, note
from streamherd.cli.exits import CommandError, Exit
from streamherd.cli.target import Target
from streamherd.policy.conditions import timestamp
from streamherd.policy.snapshot import id_time

_LONGEST_VALUE_SHOWN = 3900
_REFUSALS_NAMED = 10
_FATES = {
    "Released": "released under their old id",
    "Copied": "added to the stream again",
    "AlreadyPending": "already on their way to a worker",
    "Gone": "taken by someone else meanwhile",
}
_TRIMMED = "The entry is no longer in its stream, and"
_REFUSALS = {
    "SharedStream": (
        f"{_TRIMMED} other groups would see a copy. If they can bear that, add --allow-duplicates."
    ),
    "ClaimOnly": (
        f"{_TRIMMED} redelivery: Claim forbids a copy. To add one all the same, add --allow-duplicates."
    ),
    "ProducerIds": f"{_TRIMMED} a copy would upset the producer's own ids. Export it, and publish it again.",
    "NoSource": "The letter does not say which stream it came from. Export it, and publish it again.",
    "StreamRemoved": "The group no longer reads the letter's stream. Add that back, or export the letter.",
}


def _letters(count: int) -> str:
    return counted(count, "dead letter")


def _document(letter: Letter) -> dict[str, Any]:
    facts = letter.facts
    attempts = facts.get("attempts", b"")
    document = {
        "id": letter.id,
        "time": timestamp(min(id_time(letter.id), 2**35)),
        "stream": facts.get("source"),
        "entryId": facts.get("source-id"),
        "firstId": facts.get("id"),
        "group": facts.get("group"),
        "consumer": facts.get("consumer"),
        "attempts": int(attempts) if attempts.isdigit() and len(attempts) < 19 else None,
        "reason": facts.get("reason"),
        "error": facts.get("error"),
    }
    with suppress(UnicodeDecodeError):
        fields = {name.decode(): value.decode() for name, value in letter.fields}
        if len(fields) == len(letter.fields):
            return document | {"fields": fields}
    # An object of strings cannot hold bytes that are not text, nor one name twice.
    return document | {"fieldsBase64": [list(map(base64.b64encode, field)) for field in letter.fields]}


async def _read(choice: Choice, **changes: Any) -> list[Letter]:
    return [letter async for page in choice.pages("letters", "Reading", **changes) for letter in page.letters]


def _nothing(choice: Choice) -> str:
    return f"None of {_letters(choice.total)} matches." if choice.total else "There are no dead letters."


async def list_letters(target: Target, output: str | None, **filters: Any) -> None:
    async with chosen(target, **filters) as choice:
        letters = await _read(choice, newest_first=True, preview=output not in STRUCTURED)
    full = len(letters) == choice.question.limit and len(letters) < choice.total
    if output in STRUCTURED:
        emit({"items": [_document(letter) for letter in letters], "complete": not full}, output)
    elif not letters:
        note(_nothing(choice))
    else:
        rows = [
            (
                letter.id,
                lasting(max(choice.now - id_time(letter.id), 0)),
                letter.facts.get("reason"),
                letter.facts.get("attempts"),
                *([letter.facts.get("source"), letter.facts.get("consumer")] if output == "wide" else []),
                printable(letter.facts.get("error", b""), 300 if output else 40),
                b" ".join(name + b"=" + value for name, value in letter.fields[:20]),
            )
            for letter in letters
        ]
        wide = ["STREAM", "CONSUMER"] if output == "wide" else []
        display.show(
            display.table(["ID", "AGE", "REASON", "ATTEMPTS", *wide, "ERROR", "FIELDS"], rows), output
        )
    if full:
        note(f"Showing the newest {len(letters):,}; the stream has {choice.total:,}. --limit 0 shows all.")


def _described(letter: Letter) -> list[Line]:
    document = _document(letter)
    facts = {
        "Dead letter": "id",
        "Time": "time",
        "Stream": "stream",
        "Entry": "entryId",
        "Consumer": "consumer",
        "Attempts": "attempts",
        "Reason": "reason",
    }
    lines = display.labelled((label, display.cell(document[key])) for label, key in facts.items())
    error = (document["error"] or b"").splitlines()
    lines += display.labelled(
        ("" if number else "Error", printable(line, 2000)) for number, line in enumerate(error)
    )
    lines.append(Line("Fields", "bold"))
    lines += [
        Line(f"  {printable(name)}: {printable(value, _LONGEST_VALUE_SHOWN)}")
        for name, value in letter.fields
    ]
    if any(len(value) > _LONGEST_VALUE_SHOWN for _, value in letter.fields):
        lines.append(Line("Long values are cut. -o json has every byte.", "dim"))
    return [*lines, Line()]


async def show(target: Target, output: str | None, ids: tuple[str, ...]) -> None:
    async with chosen(target, ids) as choice:
        if not choice.question.filter.ids:
            raise click.UsageError("Give the id of a dead letter, from `dlq list`.")
        letters = await _read(choice)
    if letters and output in STRUCTURED:
        documents = [_document(letter) for letter in letters]
        emit(documents[0] if len(choice.question.filter.ids) == 1 else {"items": documents}, output)
    elif letters:
        display.show([line for letter in letters for line in _described(letter)][:-1], output)
    if problem := missing_letters(choice, len(letters)):
        raise problem


async def export(target: Target, **filters: Any) -> None:
    count = 0
    async with (
        chosen(target, **filters) as choice,
        aclosing(choice.pages("letters", "Exporting")) as pages,
    ):
        async for page in pages:
            sys.stdout.writelines(display.to_json(_document(letter)) + "\n" for letter in page.letters)
            count += page.matched
    note(f"Exported {_letters(count)}.")
    if problem := missing_letters(choice, count):
        raise problem


def _when_workers_get_them(resource: StreamConsumerGroup, released: int) -> str | None:
    recovery = resource.spec.recovery
    if resource.paused or resource.suspended:
        return f"The group is {'paused' if resource.paused else 'suspended'}, so they may have to wait."
    if released and recovery.redelivery != "Requeue":
        return (
            "Workers that claim take released entries at once. Others get them by a requeue after "
            f"{recovery.requeue_after}, or `kubectl scg status` says why not."
        )
    return None


async def replay(
    target: Target, dry_run: bool, allow_duplicates: bool, output: str | None, **filters: Any
) -> int:
    outcomes: Counter[str] = Counter()
    refused: list[tuple[str, str]] = []
    async with chosen(target, **filters) as choice:
        resource = choice.source.resource
        copies = "Always" if allow_duplicates else (resource.spec.recovery if resource else Recovery()).copies
        try:
            async for page in choice.pages("replay", "Replaying", dry_run=dry_run, copies=copies):
                outcomes.update(page.outcomes)
                refused += page.refused
        except BaseException:
            if not dry_run:
                note(
                    f"Stopped after at least {_letters(outcomes.total() - len(refused))}. "
                    "Run it again to go on."
                )
            raise
    replayed = outcomes.total() - len(refused)
    if output in STRUCTURED:
        kept = [{"id": letter_id, "reason": fate} for letter_id, fate in refused]
        emit({"dryRun": dry_run, "replayed": replayed, "outcomes": outcomes, "refused": kept}, output)
    elif not outcomes:
        note(_nothing(choice))
    else:
        how = ", ".join(f"{outcomes[fate]:,} {words}" for fate, words in _FATES.items() if outcomes[fate])
        lines = [
            Line(f"{'Would replay' if dry_run else 'Replayed'} {_letters(replayed)}{how and ': '}{how}.")
        ]
        for fate in sorted({fate for _, fate in refused}):
            ids = [letter_id for letter_id, each in refused if each == fate]
            more = ", ... (-o json lists all)" * (len(ids) > _REFUSALS_NAMED)
            lines.append(Line(f"{len(ids):,} must stay. {_REFUSALS.get(fate, fate)}", "yellow"))
            lines.append(Line(f"  {' '.join(ids[:_REFUSALS_NAMED])}{more}"))
        display.show(lines)
        if resource and replayed and (hint := _when_workers_get_them(resource, outcomes["Released"])):
            note(hint)
    if problem := missing_letters(choice, outcomes.total()):
        raise problem
    return Exit.NEEDS_ATTENTION if refused else 0


async def _purge(choice: Choice, dry_run: bool) -> int:
    pages = choice.pages("purge", "Counting" if dry_run else "Purging", dry_run=dry_run)
    return sum([page.matched async for page in pages])


async def purge(target: Target, dry_run: bool, yes: bool, output: str | None, **filters: Any) -> None:
    async with chosen(target, **filters) as choice:
        count = await _purge(choice, dry_run or not yes)
        if count and not (dry_run or yes):
            resource = choice.source.resource
            name = (
                f"{resource.metadata.namespace}/{resource.metadata.name}" if resource else choice.source.name
            )
            if not display.confirm(f"Delete {count:,} of the {_letters(choice.total)} of {name} for good?"):
                raise CommandError("Nothing was deleted. To purge without being asked, add --yes.")
            count = await _purge(choice, False)
    if output in STRUCTURED:
        emit({"dryRun": dry_run, "purged": count}, output)
    elif count:
        display.show([Line(f"{'Would delete' if dry_run else 'Deleted'} {_letters(count)}.")])
    else:
        note(_nothing(choice))
    if problem := missing_letters(choice, count):
        raise problem
