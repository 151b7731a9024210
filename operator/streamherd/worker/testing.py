"""Try a handler without Redis: the same decoding, timeout and outcomes as in a running worker."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from streamherd.api.spec import Retry
from streamherd.engine import batches
from streamherd.worker.app import Worker
from streamherd.worker.arguments import Fields, encode_fields
from streamherd.worker.failures import HandlerTimeout, failure_of
from streamherd.worker.handler import Handler
from streamherd.worker.message import Message


@dataclass(frozen=True)
class Outcome:
    status: Literal["acknowledged", "retried", "dead-lettered"]
    error: BaseException | None = None
    delay: float | None = None
    """The seconds that RetryAfter or Throttled asked for."""


async def deliver(app: Worker, fields: Fields, **options: Any) -> Outcome:
    """What would become of an entry with these fields. The options are those of `deliver_many`."""
    [outcome] = await deliver_many(app, [fields], **options)
    return outcome


async def deliver_many(
    app: Worker,
    entries: Iterable[Fields],
    *,
    stream: str = "test",
    attempt: int = 1,
    max_attempts: int | None = Retry().max_attempts,
) -> list[Outcome]:
    """One outcome for each entry. Of entries that share an idempotency key, one is handled to success."""
    handler, limit = app.registered, max_attempts or math.inf
    messages = [Message(stream, b"%d-0" % n, encode_fields(each)) for n, each in enumerate(entries, 1)]
    for message in messages:
        message.attempt = attempt
        if handler.idempotency_ttl:
            handler.identify(message)

    waiting = [message for message in messages if message.failure is None]
    while waiting:
        batch, waiting = _next_batch(waiting, handler.batch_size)
        await _handle(handler, batch)
        done = {message.idempotency_key for message in batch if message.failure is None} - {None}
        waiting = [message for message in waiting if message.idempotency_key not in done]
    return [_outcome(message, limit) for message in messages]


def _next_batch(waiting: list[Message], size: int) -> tuple[list[Message], list[Message]]:
    batch: dict[bytes | int, Message] = {}
    rest = []
    for position, message in enumerate(waiting):
        key = message.idempotency_key or position
        if len(batch) < size and key not in batch:
            batch[key] = message
        else:
            rest.append(message)
    return list(batch.values()), rest


async def _handle(handler: Handler, batch: list[Any]) -> None:
    try:
        await (handler.call_async(batch) if handler.is_async else _call_in_thread(handler, batch))
    except (Exception, SystemExit) as error:
        for half in batches.fail(batch, failure_of(error)):
            await _handle(handler, half)


async def _call_in_thread(handler: Handler, batch: list[Message]) -> None:
    call = asyncio.get_running_loop().run_in_executor(None, handler.call, batch)
    if handler.timeout and not (await asyncio.wait([call], timeout=handler.timeout))[0]:
        call.cancel()
        raise HandlerTimeout(handler.timeout)
    await call


def _outcome(message: Message, max_attempts: float) -> Outcome:
    failure = message.failure
    if failure is None:
        return Outcome("acknowledged")
    if failure.is_final(message.attempt, max_attempts):
        return Outcome("dead-lettered", failure.exception)
    return Outcome("retried", failure.exception, failure.wait)
