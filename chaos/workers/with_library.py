"""A worker on the library, with one call for each entry."""

import asyncio

import dependency
import ledger

from streamherd.worker import Message, RetryAfter, Throttled, Worker

POSTPONEMENTS = 8

app = Worker()
unrecorded = []
recording = asyncio.Lock()


@app.handler(concurrency=50)
async def handle(message: Message) -> None:
    dependency.call()
    if dependency.throttles():
        raise Throttled("100ms")
    await asyncio.sleep(ledger.WORK_SECONDS)
    ledger.crash_if_poison(message.fields)
    fate = message.fields[b"fate"]
    tries = await asyncio.to_thread(ledger.count_try, message.fields) if fate else 0
    if fate == b"fail" or (fate == b"fail-once" and tries == 1):
        raise RuntimeError("This entry is meant to fail")
    if fate == b"postpone" and tries <= POSTPONEMENTS:
        raise RetryAfter("200ms")
    unrecorded.append(int(message.fields[b"n"]))
    # Whoever gets the lock records for all who wait, and nobody returns before their entry is in the ledger.
    async with recording:
        if numbers := unrecorded.copy():
            await asyncio.to_thread(ledger.record, numbers)
            del unrecorded[: len(numbers)]
