"""One side's run of one drill: set the dependency failing, send the entries, and watch."""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import Any

from redis.asyncio import Redis

from bench.drills.figures import Call, Record
from bench.drills.stage import NAME, Place, namespace_of
from dev.cluster.base import Manifest
from dev.lab import until
from streamherd.kube.client import KubeClient, KubeError
from streamherd.kube.paths import PODS, RESOURCES
from streamherd.streams.keys import default_dead_letter_stream

# The workers' calls carry their own times, so this blurs no figure but the time until the end.
_LOOK_EVERY = 3.0
_DEAD_LETTERS = default_dead_letter_stream(NAME.encode(), NAME.encode())
_START = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
redis.call('HSET', 'dependency', 'down_until', string.format('%.6f', now + ARGV[1]))
return string.format('%.6f', now)
"""


class Trial:
    def __init__(self, place: Place, api: KubeClient, seed: int) -> None:
        self.place, self.drill, self._api = place, place.drill, api
        self.record = Record(poison=self.drill.poison(seed))
        self._redis: Any = Redis.from_url(f"unix://{place.redis.socket}", protocol=2, socket_timeout=60)
        self._began = 0.0
        self._cut_off = asyncio.Event()

    def __str__(self) -> str:
        return f"{self.drill.name}-{self.place.side}"

    async def until_workers_read(self) -> None:
        """A pod is ready before its Python has started."""

        async def check() -> bool:
            clients = await self._redis.client_list()
            readers = {each["addr"].rpartition(":")[0] for each in clients if each["cmd"] == "xreadgroup"}
            wanted = 1 if self.drill.autoscaling else self.drill.pods
            assert len(readers) >= wanted, f"{self}: {len(readers)} of {wanted} workers are reading"
            return True

        await until(check, 180)

    def cut_off(self) -> None:
        self._cut_off.set()

    async def run(self, output: Path) -> None:
        """Until the group has nothing left to do, or is cut off. Its pods then go, to spare the others."""
        await self._begin()
        while not (self.record.ended or self._cut_off.is_set()):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._cut_off.wait(), _LOOK_EVERY)
            await self._look()
        await asyncio.to_thread(self._keep_evidence, output / str(self))
        await self._api.request("DELETE", RESOURCES.path(self.place.namespace, NAME))
        await self._redis.aclose()

    async def _begin(self) -> None:
        drill, pods = self.drill, await self._pods()
        self.record.pods.append((0, len(pods)))
        async with self._redis.pipeline() as transaction:
            for number in range(drill.entries):
                transaction.xadd(NAME, {"n": number})
            for number in self.record.poison:
                transaction.sadd("poison", number)
            if drill.broken_pod:
                transaction.hset("dependency", "broken_pod", pods[0]["metadata"]["uid"])
            if drill.rate:
                transaction.hset("dependency", "rate", drill.rate)
            # The workers see all of this at one moment, from which Redis counts the outage and we the time.
            transaction.eval(_START, 0, drill.outage)
            self._began = float((await transaction.execute())[-1])

    async def _look(self) -> None:
        record = self.record
        # One transaction, so that a group with nothing left has all its calls and dead letters in the record.
        async with self._redis.pipeline() as transaction:
            transaction.lrange("calls", len(record.calls), -1).xinfo_groups(NAME).xinfo_stream(NAME)
            lines, (group,), stream, dead_letters = await transaction.xlen(_DEAD_LETTERS).execute()
        record.seconds = time.time() - self._began
        for at, entry, pod, outcome in (line.decode().split() for line in lines):
            record.calls.append(Call(float(at) - self._began, int(entry), pod, outcome))
        if dead_letters > len(record.dead_lettered):
            record.dead_lettered = {int(each[b"n"]) for _, each in await self._redis.xrange(_DEAD_LETTERS)}
        record.ended = not group["pending"] and group["last-delivered-id"] == stream["last-generated-id"]
        if self.drill.autoscaling:
            with contextlib.suppress(KubeError):
                record.pods.append((record.seconds, len(await self._pods())))

    async def _pods(self) -> list[Manifest]:
        return await self._api.list(PODS.path(self.place.namespace))

    def _keep_evidence(self, folder: Path) -> None:
        cluster, namespace = self.place.cluster, ("--namespace", self.place.namespace)
        files = {
            "calls.txt": "".join("{:.3f} {} {} {}\n".format(*call) for call in self.record.calls),
            "describe.txt": cluster.kubectl("describe", "scg,pods", *namespace),
            "operator.log": cluster.operator_log(namespace_of(self.place.side, "operator"), lines=-1),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
