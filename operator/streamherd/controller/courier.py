"""Moves one stream's held entries on: out of their backoff, back into the stream, or to the dead letters."""

from collections.abc import Awaitable, Callable
from functools import partial

from redis.exceptions import ResponseError

from streamherd.api.problem import Problem
from streamherd.api.spec import Spec
from streamherd.api.text import entries, printable
from streamherd.controller.findings import Findings, Slice
from streamherd.controller.keeper import Keeper
from streamherd.kube.events import Event
from streamherd.policy.redelivery import Claims, Redelivery
from streamherd.policy.view import SUSPECTS
from streamherd.streams.errors import explain
from streamherd.streams.group import Progress

ENTRIES_HELD = "EntriesHeld"
DEAD_LETTERS_BLOCKED = "DeadLettersBlocked"
# Suspects go out one at a time, so the wait between two is a limit on their throughput.
_SUSPECT_PACE = 0.05
_BRISK_FOR = 2.0


class Courier:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._claims = Claims()
        self._totals: dict[str, int] | None = None
        self._requeued = 0
        self._advanced_at = 0.0
        self.redelivery = Redelivery()

    def decide(self, spec: Spec, findings: Findings, *, worker_ready: bool) -> None:
        keeper = self._keeper
        self.redelivery = self._claims.decide(
            spec.recovery, keeper.name, keeper.view, worker_ready=worker_ready
        )
        findings.warn(ENTRIES_HELD, self.redelivery.held)

    async def move_on(self, spec: Spec, findings: Findings, *, worker_ready: bool) -> None:
        keeper, group = self._keeper, self._keeper.group
        if await self._release_due(findings):
            await keeper.look()
        self.decide(spec, findings, worker_ready=worker_ready)
        requeued = buried = 0
        if self.redelivery.requeue:
            requeue = partial(group.requeue, even_if_shared=spec.recovery.requeue_shared_stream)
            requeued = await _repeat(requeue, findings, ENTRIES_HELD, "Released entries cannot be requeued.")
        if keeper.view.condemned:
            stuck = f"{entries(keeper.view.condemned)} stay pending: {self._dead_letters} cannot be written."
            buried = await _repeat(group.bury, findings, DEAD_LETTERS_BLOCKED, stuck)
        if requeued or buried:
            await keeper.look()
        self._requeued += requeued
        self._report(findings)

    @property
    def _dead_letters(self) -> str:
        return printable(self._keeper.group.keys.dead_letters, 300)

    async def _release_due(self, findings: Findings) -> bool:
        view, group = self._keeper.view, self._keeper.group
        moved = 0
        if view.delayed_due_at is not None and view.delayed_due_at <= view.now:
            moved += await _repeat(
                group.publish_due, findings, ENTRIES_HELD, "Delayed entries cannot be added."
            )
        retry_due = view.retry_due_at is not None and view.retry_due_at <= view.now
        if retry_due or view.suspect_out or view.suspect_due_at is not None:
            moved += await _repeat(group.advance, findings, ENTRIES_HELD, "Retries cannot be released.")
        if moved:
            self._advanced_at = view.now
        return moved > 0

    def _report(self, findings: Findings) -> None:
        view, stream = self._keeper.view, printable(self._keeper.name)
        for due_at in (view.retry_due_at, view.suspect_due_at, view.delayed_due_at):
            if due_at is not None and due_at > view.now:
                findings.recheck(max(_SUSPECT_PACE, due_at - view.now))
        if view.holding.get(SUSPECTS) and view.now - self._advanced_at < _BRISK_FOR:
            findings.recheck(_SUSPECT_PACE)
        if view.dead_letter_kind not in ("stream", "none"):
            message = (
                f"The key {self._dead_letters} holds a {printable(view.dead_letter_kind)}, so dead letters "
                "stay pending. Delete it, or set deadLetter.stream."
            )
            findings.warnings[DEAD_LETTERS_BLOCKED] = Problem("WrongKeyType", message)

        if self._requeued and not view.released:
            findings.events.append(Event("Requeued", f"Added {entries(self._requeued)} to {stream} again."))
            self._requeued = 0
        # From the totals, because library workers write dead letters too.
        before, self._totals = self._totals, dict(view.totals)
        for total, reason, message in (
            ("dead_lettered", "DeadLettered", "Moved {count} from {stream} to {dead_letters}."),
            (
                "destroyed",
                "EntriesDestroyed",
                "Lost {count} of {stream}, trimmed or deleted before they were done.",
            ),
        ):
            if before is not None and (rise := view.totals.get(total, 0) - before.get(total, 0)) > 0:
                text = message.format(count=entries(rise), stream=stream, dead_letters=self._dead_letters)
                findings.events.append(Event(reason, text, warning=True))


async def _repeat(
    step: Callable[[], Awaitable[Progress]], findings: Findings, condition: str, refused: str
) -> int:
    """Run the step while it has more. What Redis refuses becomes a condition, and the pass goes on."""
    total, share = 0, Slice(findings)
    try:
        while True:
            progress = await step()
            total += progress.entries
            if not progress.more or share.used_up():
                return total
    except ResponseError as error:
        cause = explain(error)
        findings.warn(condition, Problem(cause.reason, f"{refused} {cause.message}"))
        return total
