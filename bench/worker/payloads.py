"""The entries. Each framework gets the same JSON document, in the envelope that its own producer writes."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from redis import Redis

STREAM, GROUP = "bench", "bench"
DOCUMENT = {"order": 1234567, "sku": "A-100", "quantity": 2}

_FILL = """
for _ = 1, tonumber(ARGV[1]) do redis.call('XADD', KEYS[1], '*', unpack(ARGV, 2)) end
"""
_FILL_NUMBERED = """
local first = redis.call('XLEN', KEYS[1])
for n = first, first + ARGV[1] - 1 do redis.call('XADD', KEYS[1], '*', 'n', n, unpack(ARGV, 2)) end
"""


def _faststream() -> dict[str, bytes]:
    from faststream.redis.parser import BinaryMessageFormatV1

    encoding = BinaryMessageFormatV1.encode(message=DOCUMENT, reply_to=None, headers=None, correlation_id="1")
    return {"__data__": asyncio.run(encoding)}


def _taskiq() -> dict[str, str]:
    task = {"task_id": "1", "task_name": "handle", "labels": {}, "args": [DOCUMENT], "kwargs": {}}
    return {"data": json.dumps(task)}


FORMATS: dict[str, Callable[[], dict[Any, Any]]] = {
    "plain": lambda: {"data": json.dumps(DOCUMENT)},
    "numbered": lambda: {"data": json.dumps(DOCUMENT)},
    "flat": lambda: DOCUMENT,
    "large": lambda: {"data": json.dumps(DOCUMENT | {"note": "x" * 100_000})},
    "faststream": _faststream,
    "taskiq": _taskiq,
}


def fill(redis: Redis, format_name: str, count: int) -> None:
    words = [word for pair in FORMATS[format_name]().items() for word in pair]
    script = _FILL_NUMBERED if format_name == "numbered" else _FILL
    for start in range(0, count, 10_000):
        redis.eval(script, 1, STREAM, min(10_000, count - start), *words)
