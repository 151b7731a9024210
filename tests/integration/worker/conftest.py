"""Workers on a real Redis: in this process, or as the command with the handler in job_worker.py."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from dev.shell import eventually
from streamherd.streams.group import Group
from streamherd.streams.keys import default_dead_letter_stream
from streamherd.worker import Settings, Worker, fetcher


class Shop:
    """The stream `jobs`, and its group `workers`."""

    def __init__(self, redis, url, folder):
        self.redis, self.url, self.folder = redis, url, folder
        self.group = Group(redis, b"jobs", b"workers")
        self.processes = []

    def environment(self, *, variables=(), name="pod-0", lease="15s", backoff="0s", attempts=5, **config):
        config["retry"] = {"maxAttempts": attempts, "backoff": {"initial": backoff}}
        return {
            "REDIS_URL": self.url,
            "STREAM_NAME": "jobs",
            "CONSUMER_GROUP": "workers",
            "CONSUMER_NAME": name,
            "STREAMHERD_START_FROM": "Beginning",
            "STREAMHERD_LEASE": lease,
            "STREAMHERD_PROBE_HOST": "127.0.0.1",
            "STREAMHERD_CONFIG": json.dumps(config),
            **dict(variables),
        }

    @asynccontextmanager
    async def running(self, app, **settings):
        if not isinstance(app, Worker):
            function, app = app, Worker()
            app.handler(function)
        task = asyncio.create_task(app.serve(Settings.from_environment(self.environment(**settings))))
        try:
            yield task
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    def spawn(self, app="app", **settings):
        command = [
            sys.executable,
            "-c",
            "from streamherd.cli import main; main()",
            "worker",
            f"job_worker:{app}",
        ]
        with (self.folder / "log").open("a") as log:
            environment = {"PATH": os.environ["PATH"], **self.environment(**settings)}
            process = subprocess.Popen(command, cwd=Path(__file__).parent, env=environment, stderr=log)
        self.processes.append(process)
        return process

    async def exit_code(self, process):
        await eventually(lambda: process.poll() is not None)
        return process.returncode

    async def add(self, count=1, stream="jobs", **fields):
        async with self.redis.pipeline(transaction=False) as pipeline:
            for n in range(count):
                pipeline.xadd(stream, {"n": n, **fields})
            return await pipeline.execute()

    async def pending(self):
        """Deliveries by id, by consumer."""
        found = {}
        assert (await self.group.observe()).cursor, "no group yet"
        for row in await self.redis.xpending_range("jobs", "workers", "-", "+", 100_000):
            found.setdefault(row["consumer"].decode(), {})[row["message_id"]] = row["times_delivered"]
        return found

    async def leased(self, *names):
        async def check():
            leases = await self.redis.hkeys(self.group.keys.key(b"leases"))
            assert sorted(name.decode() for name in leases) == sorted(names)
            return True

        await eventually(check)

    async def drained(self, stream="jobs"):
        async def check():
            view = await Group(self.redis, stream.encode(), b"workers").observe()
            assert (view.cursor, view.pending, view.delayed) == (view.last_id, 0, 0)
            return True

        await eventually(check, interval=0.02)

    async def dead_letters(self):
        return [
            fields for _, fields in await self.redis.xrange(default_dead_letter_stream(b"jobs", b"workers"))
        ]

    async def calls(self, event="started", at_least=0):
        """What job_worker.py has recorded: (n, attempt, consumer)."""
        await eventually(lambda: self._has(event, at_least))
        return [tuple(json.loads(line)) for line in await self.redis.lrange(event, 0, -1)]

    async def _has(self, event, at_least):
        return await self.redis.llen(event) >= at_least


@pytest.fixture
def shop(redis, redis_url, tmp_path, monkeypatch):
    monkeypatch.setattr(fetcher, "_BLOCK_MS", 50)  # Stopping waits for the read to end.
    shop = Shop(redis, redis_url, tmp_path)
    yield shop
    for process in shop.processes:
        process.send_signal(signal.SIGKILL)
        process.wait()
