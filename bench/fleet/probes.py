"""How quickly single groups of a fleet are woken and recovered, in peace and with bad neighbours."""

import asyncio
import random
import signal
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from redis.asyncio import Redis

from bench.fleet.fleet import Fleet
from bench.scaling import kubelet
from bench.scaling.results import Record
from bench.scaling.stage import GROUP, PODS, STATEFULSETS
from dev.lab import until
from dev.redis_server import RedisServer

PROBES = 10
_APART = 0.4
_HUNG_GROUPS = 50
_STRANDED = 1_000_000
_CHUNK = 10_000
_STRAND = """
for _ = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'n', 1) end
redis.call('XREADGROUP', 'GROUP', ARGV[2], ARGV[3], 'STREAMS', KEYS[1], '>')
"""


class Probes:
    def __init__(self, fleet: Fleet, sleeping: Iterator[str]) -> None:
        self._fleet, self._session, self._sleeping = fleet, fleet.session, sleeping
        self._awake: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._session.spawn(self._watch())
        self._session.spawn(kubelet.run_pods(self._session, None, start_time=0))

    async def _watch(self) -> None:
        async for _, stateful_set in self._session.watch(STATEFULSETS):
            if stateful_set["spec"]["replicas"]:
                self._awake[stateful_set["metadata"]["name"]].set()

    async def wake_ups(self, count: int) -> list[float]:
        return await _staggered(self._wake, [next(self._sleeping) for _ in range(count)])

    async def _wake(self, name: str) -> float:
        """From one entry's arrival until a replica is asked for."""
        began = time.monotonic()
        await self._session.redis.xadd(name, {"n": 1})
        await asyncio.wait_for(self._awake[name].wait(), 120)
        took = time.monotonic() - began
        await self._session.redis.xreadgroup(GROUP, f"{name}-0", {name: ">"}, noack=True)
        return took

    async def recoveries(self, prefix: str) -> Callable[[], Awaitable[list[float]]]:
        """Prepares groups whose one worker holds an entry, and returns what kills and times them."""
        names, redis = [f"{prefix}-{number}" for number in range(PROBES)], self._session.redis
        for name in names:
            await self._create_fixed(name, replicas=1, redelivery="Requeue")
        await self._fleet.ready_among(names, within=120)
        await asyncio.sleep(3)
        for name in names:
            await redis.xadd(name, {"n": 1})
            await redis.xreadgroup(GROUP, f"{name}-0", {name: ">"})
        await asyncio.sleep(3)
        return lambda: _staggered(self._recover, names)

    async def _recover(self, name: str) -> float:
        """From deleting the pod until another reader has its entry."""
        began = time.monotonic()
        await self._session.api.request("DELETE", f"{PODS}/{name}-0")
        reply: Any = await self._session.redis.xreadgroup(GROUP, f"{name}-0", {name: ">"}, block=50_000)
        took = time.monotonic() - began
        [(_, [(entry, _)])] = reply
        await self._session.redis.xack(name, GROUP, entry)
        return took

    async def _create_fixed(self, name: str, *, replicas: int, redelivery: str) -> None:
        (group,) = self._fleet.manifests(name)
        del group["spec"]["autoscaling"]
        group["spec"] |= {"replicas": replicas, "recovery": {"redelivery": redelivery}}
        await self._session.create(group)

    async def with_bad_neighbours(self, doomed: RedisServer, wake_ups: int) -> Record:
        """`doomed` is frozen under its own groups, while a group on our Redis releases a million entries."""
        redis, hung = self._session.redis, [f"hung-{number}" for number in range(_HUNG_GROUPS)]
        for name in hung:
            await self._session.create(*self._fleet.manifests(name, f"{doomed.host}:{doomed.port}"))
        await self._fleet.ready_among(hung, within=120)
        await redis.xgroup_create("heavy", GROUP, "0", mkstream=True)
        for _ in range(_STRANDED // _CHUNK):
            await redis.eval(_STRAND, 1, "heavy", _CHUNK, GROUP, "heavy-7")
        recover = await self.recoveries("troubled")
        assert doomed.process
        doomed.process.send_signal(signal.SIGSTOP)
        await self._create_fixed("heavy", replicas=0, redelivery="Claim")

        async def releasing() -> bool:
            return await _stranded(redis) < _STRANDED

        async def released() -> bool:
            return not await _stranded(redis)

        await until(releasing)
        began = time.monotonic()
        woken, recovered = await asyncio.gather(self.wake_ups(wake_ups), recover())
        left = await _stranded(redis)
        await until(released)
        return {
            "troubled_wake_ups": woken,
            "troubled_recoveries": recovered,
            "left_after_probes": left,
            "released_after": time.monotonic() - began,
        }


async def _stranded(redis: Redis) -> int:
    consumers = await redis.xinfo_consumers("heavy", GROUP)
    return sum(consumer["pending"] for consumer in consumers if consumer["name"] == b"heavy-7")


async def _staggered(probe: Callable[[str], Awaitable[float]], names: Sequence[str]) -> list[float]:
    async def later(turn: int, name: str) -> float:
        await asyncio.sleep((turn + random.random()) * _APART)
        return await probe(name)

    return await asyncio.gather(*(later(turn, name) for turn, name in enumerate(names)))
