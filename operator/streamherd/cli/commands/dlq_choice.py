"""From the dlq commands' arguments to a question, and from there to every page of the answer."""

import os
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from streamherd.api.duration import Duration
from streamherd.api.inspection import MAX_IDS, LetterFilter, LetterPage, LetterQuestion, LetterRange, Question
from streamherd.api.problem import Problem, Reason
from streamherd.cli.group_client import GroupClient, opened
from streamherd.cli.target import Target

_ID = re.compile(r"[0-9]{1,19}-[0-9]{1,19}")
_LAST_SEQUENCE = 2**63


@dataclass(frozen=True)
class Choice:
    source: GroupClient
    question: LetterQuestion
    total: int
    """The length of the dead-letter stream when we began."""
    now: float

    async def pages(self, operation: str, doing: str, **changes: Any) -> AsyncGenerator[LetterPage, None]:
        question = self.question.model_copy(update=changes)
        console = Console(stderr=True)
        columns = (doing, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        ) as progress:
            # Hidden until there is a second page, so that quick answers do not flicker.
            task = progress.add_task(doing, total=len(question.filter.ids) or self.total, visible=False)
            while True:
                page = await self.source.ask(operation, question, LetterPage)
                yield page
                left = question.limit and question.limit - page.matched
                if page.stopped_at is None or left == 0:
                    return
                progress.update(task, advance=page.scanned, visible=True)
                rest = {"before" if question.newest_first else "after": page.stopped_at}
                question = question.model_copy(update={**rest, "limit": left})


def _moment(text: str, option: str, now: float) -> int:
    """In milliseconds. A time with no zone is this machine's."""
    try:
        moment = (
            datetime.fromisoformat(text.strip()).timestamp() if "-" in text else now - Duration(text).seconds
        )
    except ValueError:
        expected = "a duration such as 2h, or a time such as 2026-01-31T09:00Z"
        raise click.BadParameter(f"{text!r} is not {expected}.", param_hint=option) from None
    return max(int(moment * 1000), 0)


def _field(text: str) -> tuple[bytes, bytes]:
    name, equals, value = os.fsencode(text).partition(b"=")
    if not equals:
        raise click.BadParameter(f"{text!r} is not NAME=VALUE.", param_hint="--field")
    return name, value


def _filter(
    target: Target, ids: list[str], fields: tuple[str, ...], texts: dict[str, str | None]
) -> LetterFilter:
    for letter_id in ids:
        if not _ID.fullmatch(letter_id):
            raise click.UsageError(f"{letter_id!r} is not an id such as 1700000000000-0.")
    if len(ids) > MAX_IDS:
        raise click.UsageError(f"At most {MAX_IDS:,} ids can be given at once. Use a filter, or xargs -n.")
    for option, text in texts.items():
        if text == "":
            # As from an unset shell variable. Taken for no filter, it would make a purge delete everything.
            raise click.BadParameter("It is empty.", param_hint=f"--{option}")
    return LetterFilter(
        ids=ids,
        streams=[os.fsencode(stream) for stream in target.streams if not target.url],
        fields=[_field(field) for field in fields],
        **{option: os.fsencode(text) for option, text in texts.items() if text},
    )


@asynccontextmanager
async def chosen(
    target: Target,
    ids: tuple[str, ...],
    fields: tuple[str, ...] = (),
    since: str | None = None,
    until: str | None = None,
    limit: int = 0,
    **texts: str | None,
) -> AsyncIterator[Choice]:
    given = [each for word in ids for each in word.replace(",", " ").split() or [word]]
    if target.name and _ID.fullmatch(target.name):
        given, target = [target.name, *given], replace(target, name=None)
    wanted = _filter(target, given, fields, texts)
    async with opened(target) as source:
        extent = await source.ask("letter-range", Question(), LetterRange)
        start = 0 if since is None else _moment(since, "--since", extent.now)
        end = None if until is None else _moment(until, "--until", extent.now)
        question = LetterQuestion(
            filter=wanted,
            after=f"{start - 1}-{_LAST_SEQUENCE}" if start else "0-0",
            before=None if end is None else f"{end + 1}-0",
            through=extent.last_id,
            limit=limit or None,
        )
        yield Choice(source, question, extent.length, extent.now)


def missing_letters(choice: Choice, matched: int) -> Problem | None:
    asked = len(set(choice.question.filter.ids))
    if matched >= min(asked, choice.question.limit or asked):
        return None
    which = "That id is" if asked == 1 else f"{asked - matched} of those ids are"
    return Problem(
        Reason.NOT_FOUND, f"{which} not among the dead letters. Take ids from the first column of `dlq list`."
    )
