"""Runs a contender in a process of its own, and watches it from the server's side."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from bench.worker.payloads import GROUP, STREAM
from dev.redis_server import RedisServer
from dev.redis_topologies import admin
from dev.shell import ROOT, DevError, free_port, wait_for


class Track:
    def __init__(self, server: RedisServer) -> None:
        self.redis: Any = admin(server)
        self._server = server

    def rate(self, contender: str, seconds: float) -> float:
        """Entries acknowledged a second, from the first acknowledgement on. The stream is left as it was."""
        length = self.redis.xlen(STREAM)
        with self._running(contender) as process:
            first, began = self._wait(process, self._acknowledged), time.monotonic()
            while (done := self._acknowledged()) < length and time.monotonic() - began < seconds:
                time.sleep(0.02)
            return int(done - first) / (time.monotonic() - began)

    def delays(self, contender: str, count: int, gaps: random.Random) -> list[float]:
        """Milliseconds from just before each XADD to the handler, with the worker idle in between."""
        self.redis.delete(STREAM)
        with self._running(contender) as process:
            assert process.stdout
            self._wait(process, lambda: self.redis.info("clients")["blocked_clients"])
            found = []
            for _ in range(count):
                time.sleep(gaps.uniform(0.002, 0.01))
                self.redis.xadd(STREAM, {"data": json.dumps({"sent": time.monotonic_ns()})})
                found.append(int(process.stdout.readline()) / 1e6)
            return found

    def memory(self, contender: str) -> list[float]:
        """The most resident megabytes seen during each tenth of the stream."""
        length, peaks = self.redis.xlen(STREAM), [0.0] * 10
        with self._running(contender) as process:
            self._wait(process, self._acknowledged)
            watched = psutil.Process(process.pid)
            while (done := self._acknowledged()) < length and process.poll() is None:
                tenth = 10 * done // length
                peaks[tenth] = max(peaks[tenth], watched.memory_info().rss / 1e6)
                time.sleep(0.02)
        return peaks

    def _acknowledged(self) -> int:
        [group] = self.redis.xinfo_groups(STREAM)
        return int((group["entries-read"] or 0) - group["pending"])

    def _wait(self, process: subprocess.Popen[bytes], check: Any) -> Any:
        def alive_and_ready() -> Any:
            if process.poll() is not None:
                raise DevError(f"The worker exited:\n{(self._server.directory / 'worker.log').read_text()}")
            return check()

        wait_for(alive_and_ready, "the worker to start", interval=0.005)
        return check()

    @contextmanager
    def _running(self, contender: str) -> Iterator[subprocess.Popen[bytes]]:
        self.redis.xgroup_create(STREAM, GROUP, "0", mkstream=True)
        environment = {
            "PATH": os.environ["PATH"],
            "REDIS_URL": self._server.url,
            "STREAM_NAME": STREAM,
            "CONSUMER_GROUP": GROUP,
            "STREAMHERD_PROBE_HOST": "127.0.0.1",
            "STREAMHERD_PROBE_PORT": str(free_port()),
            # Short, so that a run's retries are made, and counted, within the run.
            "STREAMHERD_CONFIG": json.dumps({"retry": {"backoff": {"initial": "50ms"}}}),
        }
        command = [sys.executable, "-m", "bench.worker.contenders", contender]
        with (
            (self._server.directory / "worker.log").open("w") as log,
            subprocess.Popen(
                command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=log
            ) as process,
        ):
            try:
                yield process
            finally:
                process.kill()
        self.redis.xgroup_destroy(STREAM, GROUP)
        self.redis.eval(
            "for _, key in ipairs(redis.call('KEYS', 'streamherd:*')) do redis.call('DEL', key) end", 0
        )
