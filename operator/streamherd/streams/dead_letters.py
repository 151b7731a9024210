"""Reading, replaying and purging a resource's dead letters, a bounded slice at a time."""

import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

from streamherd.api.inspection import Letter, LetterFilter, LetterPage, LetterQuestion, LetterRange
from streamherd.streams.group import Group

SLICE_SECONDS = 0.5
"""How long one question is worked on. The asker then shows progress, and asks again."""
SLICE_BYTES = 4 << 20
REPLAYED = ("Released", "Copied", "AlreadyPending", "Gone")
"""The fates after which the letter is no more. Any other is a refusal."""

_PREVIEW_BYTES = 600
_REPLAY_PAGE = 50
_FACT_NAMES = "id stream group attempts source source-id consumer reason error time"
_FACTS = {f"streamherd-{fact}".encode(): fact for fact in _FACT_NAMES.split()}


def _opened(entry_id: bytes, flat: list[bytes]) -> Letter:
    """Our facts come last, so the payload keeps a field of its own that has the same name."""
    facts: dict[str, bytes] = {}
    fields = []
    for name, value in zip(flat[-2::-2], flat[::-2], strict=True):
        fact = _FACTS.get(name)
        if fact and fact not in facts:
            facts[fact] = value
        else:
            fields.append((name, value))
    return Letter(id=entry_id.decode(), facts=facts, fields=fields[::-1])


def _matches(wanted: LetterFilter, letter: Letter) -> bool:
    facts = letter.facts
    if wanted.reason is not None and facts.get("reason", b"").lower() != wanted.reason.lower():
        return False
    if wanted.streams and facts.get("source") not in wanted.streams:
        return False
    if wanted.consumer not in (None, facts.get("consumer")):
        return False
    if any(field not in letter.fields for field in wanted.fields):
        return False
    texts = (facts.get("error", b""), *(value for _, value in letter.fields))
    return wanted.contains is None or any(wanted.contains in text for text in texts)


def _number(entry_id: str) -> int:
    """Ids as the 128-bit numbers that they are, so that they can be compared and stepped."""
    milliseconds, _, sequence = entry_id.partition("-")
    return (int(milliseconds) << 64) + int(sequence)


def _id(number: int) -> str:
    return "{}-{}".format(*divmod(number, 1 << 64))


class DeadLetters:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._first = groups[0]
        self._by_stream = {group.keys.stream: group for group in groups}
        self._may_be_shared = not self._first.keys.has_default_dead_letters

    async def range(self) -> LetterRange:
        client, key = self._first.client, self._first.keys.dead_letters
        newest: Any = await client.xrevrange(key, count=1)
        snapshot = await self._first.observe()
        return LetterRange(
            now=snapshot.now, length=await client.xlen(key), last_id=newest[0][0] if newest else "0-0"
        )

    async def read(self, question: LetterQuestion) -> LetterPage:
        return await self._slice(question, "read")

    async def replay(self, question: LetterQuestion) -> LetterPage:
        return await self._slice(question, "replay")

    async def purge(self, question: LetterQuestion) -> LetterPage:
        return await self._slice(question, "purge")

    async def _slice(
        self, question: LetterQuestion, action: Literal["read", "replay", "purge"]
    ) -> LetterPage:
        wanted = question.filter
        whole = (action == "read" and not question.preview) or wanted.contains is not None or wanted.fields
        deadline = time.monotonic() + SLICE_SECONDS
        scanned = matched = size = 0
        letters: list[Letter] = []
        fates: dict[str, str] = {}
        stopped_at = None
        async for page in self._pages(question, 0 if whole else _PREVIEW_BYTES):
            chosen = [letter for letter in page if self._is_ours(letter) and _matches(wanted, letter)]
            if question.limit:
                del chosen[question.limit - matched :]
            scanned, matched = scanned + len(page), matched + len(chosen)
            if action == "read":
                letters += chosen
                size += sum(len(name) + len(value) for letter in chosen for name, value in letter.fields)
            elif action == "replay":
                fates |= await self._replay(chosen, question)
            elif chosen and not question.dry_run:
                await self._first.client.xdel(self._first.keys.dead_letters, *(each.id for each in chosen))
            if matched == question.limit or size > SLICE_BYTES or time.monotonic() > deadline:
                stopped_at = (chosen if matched == question.limit else page)[-1].id
                break
        return LetterPage(
            scanned=scanned,
            matched=matched,
            letters=letters,
            outcomes=Counter(fates.values()),
            refused=[(letter_id, fate) for letter_id, fate in fates.items() if fate not in REPLAYED],
            stopped_at=stopped_at,
        )

    async def _pages(self, question: LetterQuestion, clip: int) -> AsyncIterator[list[Letter]]:
        after, last = _number(question.after), _number(question.through)
        if question.before:
            last = min(last, _number(question.before) - 1)
        if after >= last:
            return
        if question.filter.ids:
            for number in sorted(set(map(_number, question.filter.ids)), reverse=question.newest_first):
                if after < number <= last:
                    only = _id(number)
                    _, entries = await self._first.run_script("read_letters", "XRANGE", only, only, clip)
                    if entries:
                        yield [_opened(*entries[0])]
            return
        command, start, end = "XRANGE", _id(after + 1), _id(last)
        if question.newest_first:
            command, start, end = "XREVRANGE", end, start
        more = True
        while more:
            more, entries = await self._first.run_script("read_letters", command, start, end, clip)
            if entries:
                yield [_opened(*entry) for entry in entries]
                start = _id(_number(entries[-1][0].decode()) + (-1 if question.newest_first else 1))

    def _is_ours(self, letter: Letter) -> bool:
        """Several resources may name one dead-letter stream. Each sees its own letters, and unsigned ones."""
        if not self._may_be_shared:
            return True
        keys = self._first.keys
        group, source = letter.facts.get("group", keys.group), letter.facts.get("source", keys.stream)
        return group == keys.group and source in self._by_stream

    async def _replay(self, letters: list[Letter], question: LetterQuestion) -> dict[str, str]:
        fates = {}
        by_stream = defaultdict(list)
        for letter in letters:
            source = letter.facts.get("source")
            if source in self._by_stream:
                by_stream[source].append(letter.id)
            else:
                fates[letter.id] = "NoSource" if source is None else "StreamRemoved"
        for stream, ids in by_stream.items():
            group = self._by_stream[stream]
            while ids:
                dealt_with = await group.run_script(
                    "replay", question.copies, int(question.dry_run), *ids[:_REPLAY_PAGE]
                )
                if isinstance(dealt_with[-1], list):
                    # Dying between these two steps makes a duplicate, never a loss.
                    await group.client.execute_command("XADD", stream, "*", *dealt_with[-1])
                    await group.client.xdel(group.keys.dead_letters, ids[len(dealt_with) - 1])
                    dealt_with[-1] = b"Copied"
                fates.update(zip(ids, map(bytes.decode, dealt_with), strict=False))
                del ids[: len(dealt_with)]
        return fates
