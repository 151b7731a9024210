"""The workers that are timed, each run as `python -m bench.worker.contenders NAME`.

Every one turns an entry's JSON into a dict and does nothing with it, unless its name says otherwise.
The frameworks run with their validation and their logging of each message turned off.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from pydantic import BaseModel
from redis import Redis

from bench.worker.payloads import GROUP, STREAM
from streamherd.worker import Message, Worker, gc_tuning

NAME = "bench-0"
ORDER: ContextVar[Any] = ContextVar("order")


class Order(BaseModel):
    order: int
    sku: str
    quantity: int


def report_delay(data: bytes) -> None:
    """For the latency run: the publisher's clock is this machine's too."""
    sent = json.loads(data)["sent"]
    print(time.monotonic_ns() - sent, flush=True)


def tutorial(work: Callable[[bytes], Any] = json.loads) -> None:
    redis: Any = Redis.from_url(os.environ["REDIS_URL"])
    while True:
        for _, entries in redis.xreadgroup(GROUP, NAME, {STREAM: ">"}, count=10, block=2000):
            for entry_id, fields in entries:
                work(fields[b"data"])
                redis.xack(STREAM, GROUP, entry_id)


def bare_batches(size: int) -> None:
    redis: Any = Redis.from_url(os.environ["REDIS_URL"])
    while True:
        for _, entries in redis.xreadgroup(GROUP, NAME, {STREAM: ">"}, count=size, block=2000):
            for _, fields in entries:
                json.loads(fields[b"data"])
            redis.xack(STREAM, GROUP, *[entry_id for entry_id, _ in entries])


def warm_bare_batches(size: int) -> None:
    """With the library's allocator tuning. Without it, luck decides whether a read costs page faults."""
    with gc_tuning.allowance():
        bare_batches(size)


def faststream(*, batch: bool) -> None:
    from faststream.redis import RedisBroker, StreamSub

    broker = RedisBroker(os.environ["REDIS_URL"], logger=None, apply_types=False)

    @broker.subscriber(stream=StreamSub(STREAM, group=GROUP, consumer=NAME, max_records=100, batch=batch))
    async def handle(body: Any) -> None:
        pass

    async def run() -> None:
        await broker.start()
        await asyncio.Future()

    asyncio.run(run())


def taskiq() -> None:
    from taskiq.receiver import Receiver
    from taskiq_redis import RedisStreamBroker

    broker = RedisStreamBroker(
        os.environ["REDIS_URL"],
        queue_name=STREAM,
        consumer_group_name=GROUP,
        consumer_name=NAME,
        xread_count=100,
    )

    @broker.task(task_name="handle")
    async def handle(body: Any) -> None:
        pass

    async def run() -> None:
        await Receiver(broker, validate_params=False, max_async_tasks=100).listen(asyncio.Event())

    asyncio.run(run())


def ours(function: Callable[[Any], Any], size: int | None = None, **options: Any) -> None:
    app = Worker()
    app.batch_handler(function, size=size, **options) if size else app.handler(function, **options)
    app.run()


async def decode(message: Message) -> None:
    json.loads(message.fields[b"data"])


def decode_in_thread(message: Message) -> None:
    json.loads(message.fields[b"data"])


async def decode_and_yield(message: Message) -> None:
    json.loads(message.fields[b"data"])
    await asyncio.sleep(0)


async def decode_and_bind(message: Message) -> None:
    ORDER.set(json.loads(message.fields[b"data"]))


async def decode_all(messages: list[Message]) -> None:
    for message in messages:
        json.loads(message.fields[b"data"])


async def validated(order: Order) -> None:
    pass


async def fail_one_in_ten(message: Message) -> None:
    json.loads(message.fields[b"data"])
    if message.attempt == 1 and message.fields[b"n"].endswith(b"0"):
        raise ConnectionError("the downstream service is away")


async def timed(message: Message) -> None:
    report_delay(message.fields[b"data"])


CONTENDERS: dict[str, Callable[[], None]] = {
    "tutorial": tutorial,
    "bare-10": partial(bare_batches, 10),
    "bare-10-warm": partial(warm_bare_batches, 10),
    "bare-100": partial(bare_batches, 100),
    "bare-1000": partial(bare_batches, 1000),
    "faststream": partial(faststream, batch=False),
    "faststream-100": partial(faststream, batch=True),
    "taskiq": taskiq,
    "streamherd": partial(ours, decode),
    "streamherd-100": partial(ours, decode_all, 100),
    "streamherd-1000": partial(ours, decode_all, 1000),
    "streamherd-sync": partial(ours, decode_in_thread),
    "streamherd-sync-16-threads": partial(ours, decode_in_thread, concurrency=16),
    "streamherd-100-tasks": partial(ours, decode_and_yield, concurrency=100),
    "streamherd-timeout": partial(ours, decode, timeout=60),
    "streamherd-context": partial(ours, decode_and_bind),
    "streamherd-json-model": partial(ours, validated, json_field="data"),
    "streamherd-flat-model": partial(ours, validated),
    "streamherd-idempotent": partial(ours, decode, idempotency_key="n"),
    "streamherd-failing": partial(ours, fail_one_in_ten),
    "tutorial-timed": partial(tutorial, report_delay),
    "streamherd-timed": partial(ours, timed),
    "streamherd-sync-timed": partial(ours, lambda message: report_delay(message.fields[b"data"])),
}

if __name__ == "__main__":
    CONTENDERS[sys.argv[1]]()
