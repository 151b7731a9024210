"""From Redis's replies to jobs for the handler."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from time import monotonic
from typing import Any

from streamherd.policy.release import Blame
from streamherd.streams.group import Verdict
from streamherd.worker.desk import Job
from streamherd.worker.handler import Handler
from streamherd.worker.idempotency import Claim, Idempotency
from streamherd.worker.message import Message
from streamherd.worker.settler import Settler
from streamherd.worker.source import Source

Row = Sequence[Any]
"""An entry's id, and its names and values, alternating."""

_SIZE_SAMPLES = 16
# Seconds for which an entry steps aside while another with its idempotency key is being handled.
_DUPLICATE_WAIT = 1

_attempt = attrgetter("attempt")


class Intake:
    def __init__(self, handler: Handler, settler: Settler) -> None:
        self._handler, self._settler = handler, settler

    async def jobs(
        self, source: Source, rows: Sequence[Row], attempts: Mapping[bytes, int] | None = None
    ) -> list[Job]:
        """`attempts` comes with released entries, by id."""
        if not rows:
            return []
        sample = rows[:: len(rows) // _SIZE_SAMPLES + 1]
        self._settler.prefetch.fetched(sum(sum(map(len, row[1])) for row in sample) / len(sample))

        stream, key, messages = source.name, source.key, list[Message]()
        source.held.update([row[0] for row in rows])
        for entry_id, words in rows:
            if len(words) == 2:
                fields = {words[0]: words[1]}  # The usual entry, at a fifth of the cost.
            else:
                pairs = iter(words)
                fields = dict(zip(pairs, pairs))  # noqa: B905 (a keyword makes the call much slower)
            message: Message = Message(stream, entry_id, fields)
            # Stamps count only on their own stream: not in a dead letter, nor where a worker forwarded them.
            if fields.get(b"streamherd-stream") != key or _unwrap(message, source.group.keys.group):
                messages.append(message)
            else:
                source.skip(entry_id, "skipped")
        if attempts:
            for message in messages:
                message.attempt = attempts[message.entry_id]
        if self._handler.idempotency:
            messages = await self._without_duplicates(source, messages, self._handler.idempotency)
        if source.skipped or source.verdicts:
            self._settler.due.set()

        now = monotonic()
        if self._handler.batch_size == 1:
            return [Job(source, [message], now) for message in messages]
        jobs = []
        for attempt, alike in groupby(sorted(messages, key=_attempt), _attempt):
            batch, size = list(alike), self._handler.batch_size_for(attempt)
            jobs += [Job(source, batch[at : at + size], now) for at in range(0, len(batch), size)]
        return jobs

    async def _without_duplicates(
        self, source: Source, messages: list[Message], idempotency: Idempotency
    ) -> list[Message]:
        keyed, granted = [], []
        for message in messages:
            try:
                idempotency.identify(message)
                keyed.append(message)
            except Exception as error:
                self._settler.fail(source, message, error)
        try:
            claims = await idempotency.claim(source.group, keyed)
        except BaseException:
            # Forgotten entries are found and handed back like those of a lost reply.
            source.held.difference_update(message.entry_id for message in keyed)
            raise
        for message, claim in zip(keyed, claims, strict=True):
            if claim is Claim.GRANTED:
                granted.append(message)
            elif claim is Claim.DONE:
                source.skip(message.entry_id, "duplicate")
            else:
                source.give_up(Verdict(message.entry_id, Blame.NONE, wait=_DUPLICATE_WAIT), "handed_back")
        return granted


def _unwrap(message: Message, group: bytes) -> bool:
    """Make a copy look like the entry that it stands for. False if it was made for another group."""
    fields = message.fields
    del fields[b"streamherd-stream"]
    if fields.pop(b"streamherd-group", group) != group:
        return False
    message.first_id = fields.pop(b"streamherd-id", None)
    used = fields.pop(b"streamherd-attempts", b"")
    if used.isdigit() and len(used) <= 10:
        message.attempt = int(used) + 1
    return True
