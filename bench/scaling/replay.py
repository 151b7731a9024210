"""Plays traces into real groups, and records what the autoscalers make of them."""

import asyncio
import bisect
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import click

from bench.scaling.outcome import Outcome, Sample
from bench.scaling.sides import FLOOR, is_ready
from bench.scaling.stage import GROUP, STATEFULSETS, Session, collection
from bench.scaling.traces import MAX_REPLICAS, Trace
from dev.cluster.base import Manifest
from dev.lab import until

_TICK = 0.05
_SAMPLE_EVERY = 1.0


@dataclass
class Run:
    name: str
    side: str
    manifests: list[Manifest]
    trace: Trace
    job_seconds: float
    seconds: float
    """How long it is watched at the least. It is also watched until every entry is done."""
    delay: float = 0.0
    outcome: Outcome = field(default_factory=Outcome)
    drained: float | None = None
    sent: int = 0


class Player:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._sizes: dict[str, list[tuple[float, int]]] = defaultdict(lambda: [(0.0, 0)])
        self.lateness = [0.0]
        """How late each tick ran: if this is large, the machine was too busy to be trusted."""
        session.spawn(self._watch_sizes())

    async def _watch_sizes(self) -> None:
        async for _, stateful_set in self._session.watch(STATEFULSETS):
            sizes, replicas = self._sizes[stateful_set["metadata"]["name"]], stateful_set["spec"]["replicas"]
            if replicas != sizes[-1][1]:
                sizes.append((time.monotonic(), replicas))

    async def prepare(self, run: Run) -> None:
        session, scaler = self._session, run.manifests[-1]
        await session.redis.xgroup_create(run.name, GROUP, "0", mkstream=True)
        for manifest in run.manifests:
            await session.create(manifest)

        async def ready() -> bool:
            path = collection(scaler["apiVersion"], scaler["kind"])
            return is_ready(await session.api.get(f"{path}/{run.name}") or {})

        if run.side != FLOOR:
            await until(ready)

    async def play(self, runs: Sequence[Run]) -> None:
        began = time.monotonic()
        producer = asyncio.create_task(self._produce(runs, began))
        waiting = list(runs)
        while waiting:
            await asyncio.sleep(_SAMPLE_EVERY if len(runs) > 1 else _TICK)
            await self._sample(waiting, began)
            elapsed = time.monotonic() - began
            waiting = [r for r in waiting if r.drained is None or elapsed - r.delay < r.seconds]
            if late := [run.name for run in waiting if elapsed - run.delay > run.seconds + 180]:
                raise click.ClickException(f"These never drained: {', '.join(late)}")
        await producer
        for run in runs:
            await self._finish(run, began + run.delay)

    async def _produce(self, runs: Sequence[Run], began: float) -> None:
        while any(run.sent < len(run.trace) for run in runs):
            now = time.monotonic()
            pipeline = self._session.redis.pipeline(transaction=False)
            for run in runs:
                due = bisect.bisect_right(run.trace, now - began - run.delay)
                if run.side == FLOOR and due and not run.sent:
                    size = {"spec": {"replicas": MAX_REPLICAS}}
                    await self._session.api.patch(f"{STATEFULSETS}/{run.name}", size)
                for _ in range(due - run.sent):
                    pipeline.xadd(run.name, {"seconds": run.job_seconds})
                run.sent = due
            await pipeline.execute()
            await asyncio.sleep(_TICK)
            self.lateness.append(time.monotonic() - now - _TICK)

    async def _sample(self, runs: Sequence[Run], began: float) -> None:
        pipeline = self._session.redis.pipeline(transaction=False)
        for run in runs:
            pipeline.xinfo_groups(run.name)
            pipeline.llen(f"{run.name}:waits")
        replies = await pipeline.execute()
        now = time.monotonic()
        for run, (group,), done in zip(runs, replies[::2], replies[1::2], strict=True):
            at = now - began - run.delay
            if at >= 0:
                run.outcome.samples.append(Sample(at, group["lag"] or 0, self._sizes[run.name][-1][1]))
            if run.drained is None and done >= len(run.trace):
                run.drained = at

    async def _finish(self, run: Run, began: float) -> None:
        outcome = run.outcome
        outcome.waits = [float(wait) for wait in await self._session.redis.lrange(f"{run.name}:waits", 0, -1)]
        # Changes of size are known to the millisecond, and not only at each sample.
        times = [sample.at for sample in outcome.samples]
        changes = [
            (at - began, replicas) for at, replicas in self._sizes[run.name] if 0 < at - began < times[-1]
        ]
        exact = [Sample(at, outcome.samples[bisect.bisect(times, at)].backlog, size) for at, size in changes]
        outcome.samples = sorted(s for s in outcome.samples + exact if s.at <= (run.seconds or s.at))
