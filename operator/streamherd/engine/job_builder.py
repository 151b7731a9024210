"""From Redis's replies to jobs."""

from collections.abc import Mapping, Sequence
from time import monotonic

from streamherd.engine import batches
from streamherd.engine.acknowledger import Acknowledger
from streamherd.engine.front_end import Entry, FrontEnd
from streamherd.engine.job_queue import Job
from streamherd.engine.stream import ConsumedStream
from streamherd.policy.blame import HANDED_BACK
from streamherd.streams import idempotency
from streamherd.streams.idempotency import Claim
from streamherd.streams.reader import RawEntry

_SIZE_SAMPLES = 16
# While another entry with its idempotency key is being handled.
_STEP_ASIDE = HANDED_BACK._replace(wait=1)


class JobBuilder:
    def __init__(self, front_end: FrontEnd, acknowledger: Acknowledger) -> None:
        self._front_end, self._acknowledger = front_end, acknowledger

    async def jobs(
        self, stream: ConsumedStream, rows: Sequence[RawEntry], attempts: Mapping[bytes, int] | None = None
    ) -> list[Job]:
        """`attempts` comes with released entries, by id."""
        if not rows:
            return []
        sample = rows[:: len(rows) // _SIZE_SAMPLES + 1]
        self._acknowledger.prefetch.fetched(sum(sum(map(len, row[1])) for row in sample) / len(sample))

        name, key, make, entries = stream.name, stream.key, self._front_end.entry_type, list[Entry]()
        stream.held.update([row[0] for row in rows])
        for entry_id, words in rows:
            if len(words) == 2:
                fields = {words[0]: words[1]}  # The usual entry, at a fifth of the cost.
            else:
                pairs = iter(words)
                fields = dict(zip(pairs, pairs))  # noqa: B905 (a keyword makes the call much slower)
            entry = make(name, entry_id, fields)
            # Stamps count only on their own stream: not in a dead letter, nor where a worker forwarded them.
            if fields.get(b"streamherd-stream") != key or _unwrap(entry, stream.group.keys.group):
                entries.append(entry)
            else:
                stream.skip(entry_id, "skipped")
        if attempts:
            for entry in entries:
                entry.attempt = attempts[entry.entry_id]
        if self._front_end.idempotency_ttl:
            entries = await self._without_duplicates(stream, entries)
        if stream.skipped or stream.failures:
            self._acknowledger.due.set()

        now = monotonic()
        if self._front_end.batch_size == 1:
            return [Job(stream, [entry], now) for entry in entries]
        return [Job(stream, batch, now) for batch in batches.split(entries, self._front_end.batch_size)]

    async def _without_duplicates(self, stream: ConsumedStream, entries: list[Entry]) -> list[Entry]:
        keyed, granted = [], []
        for entry in entries:
            self._front_end.identify(entry)
            if entry.failure is None:
                keyed.append(entry)
            else:
                self._acknowledger.fail(stream, entry, entry.failure)
        try:
            claims = await idempotency.claim(stream.group, keyed)
        except BaseException:
            # Forgotten entries are found and handed back like those of a lost reply.
            stream.held.difference_update(entry.entry_id for entry in keyed)
            raise
        for entry, claim in zip(keyed, claims, strict=True):
            if claim is Claim.GRANTED:
                granted.append(entry)
            elif claim is Claim.DONE:
                stream.skip(entry.entry_id, "duplicate")
            else:
                stream.give_up(entry.entry_id, _STEP_ASIDE)
        return granted


def _unwrap(entry: Entry, group: bytes) -> bool:
    """Make a copy look like the entry that it stands for. False if it was made for another group."""
    fields = entry.fields
    del fields[b"streamherd-stream"]
    if fields.pop(b"streamherd-group", group) != group:
        return False
    entry.first_id = fields.pop(b"streamherd-id", None)
    used = fields.pop(b"streamherd-attempts", b"")
    if used.isdigit() and len(used) <= 10:
        entry.attempt = int(used) + 1
    return True
