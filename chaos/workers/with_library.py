"""A worker on the library, with one call for each entry."""

import asyncio

import ledger

from streamherd.worker import Message, Worker

app = Worker()
unrecorded = []
recording = asyncio.Lock()


@app.handler(concurrency=50)
async def handle(message: Message) -> None:
    await asyncio.sleep(ledger.WORK_SECONDS)
    ledger.crash_if_poison(message.fields)
    fate = message.fields[b"fate"]
    if fate == b"fail" or (fate == b"fail-once" and message.attempt == 1):
        raise RuntimeError("This entry is meant to fail")
    unrecorded.append(int(message.fields[b"n"]))
    # Whoever gets the lock records for all who wait, and nobody returns before their entry is in the ledger.
    async with recording:
        if numbers := unrecorded.copy():
            await asyncio.to_thread(ledger.record, numbers)
            del unrecorded[: len(numbers)]
