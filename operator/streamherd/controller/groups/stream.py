"""One stream's part of a pass: observe its group, then plan and act step by step."""

import asyncio
import math
import time

from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import Spec, Stream
from streamherd.controller.context import Context
from streamherd.controller.groups.observation import Observation
from streamherd.controller.groups.ownership import Ownership
from streamherd.controller.groups.recovery import StreamRecovery
from streamherd.controller.groups.redelivery import StreamRedelivery
from streamherd.controller.groups.retention import StreamRetention
from streamherd.controller.plan import Action, carry_out
from streamherd.controller.result import Result
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key
from streamherd.policy.pods import WorkerState
from streamherd.policy.redelivery import ClaimHistory
from streamherd.policy.summary import ObservedStream
from streamherd.policy.workers import ordinals_in
from streamherd.streams import retention
from streamherd.streams.backlog import Backlog
from streamherd.streams.client.errors import REDIS_ERRORS, explain
from streamherd.streams.group import Group

# With a longer pause between looks, nothing is known of how Redis fared meanwhile.
_UNBROKEN = 10.0


class StreamState:
    """What is remembered of a stream between passes."""

    def __init__(self, context: Context, key: Key, ownership: Ownership) -> None:
        self._context, self._key, self.ownership = context, key, ownership
        self._recovery, self._redelivery = StreamRecovery(context, key), StreamRedelivery()
        self._retention = StreamRetention(retention.trim)
        self._claims, self._backlog = ClaimHistory(), Backlog()
        self._observed_at = self._in_touch_since = -math.inf

    def lose_touch(self) -> None:
        self._observed_at = -math.inf

    async def observe(self, spec: Spec, stream: Stream, group: Group) -> Observation:
        asked_at, snapshot = time.time(), await group.observe(f"{self._key[1]}-".encode())
        now = time.monotonic()
        if now - self._observed_at > _UNBROKEN:
            self._in_touch_since = now
        self._observed_at = now
        self.ownership.observe(snapshot)
        ready = bool(ordinals_in(WorkerState.READY, self._context.inventory.pods(self._key), asked_at))
        redelivery = self._claims.decide(spec.recovery, stream.name, snapshot, worker_ready=ready)
        return Observation(stream, spec, group, snapshot, asked_at, now - self._in_touch_since, redelivery)

    async def reconcile(self, seen: Observation, *, suspended: bool, deadline: float) -> Result:
        result = Result()
        try:
            async with asyncio.timeout_at(deadline):
                result += await self._recovery.find_foreign_pods(seen)
                for plan in (
                    self.ownership.plan_owning,
                    self.ownership.plan_group,
                    self._recovery.plan_scan,
                    self._recovery.plan_releases,
                    self._redelivery.plan_due,
                    self._redelivery.plan_requeue,
                    self._plan_trim,
                ):
                    step = await carry_out(plan(seen), suspended=suspended)
                    result += step
                    if step.changed:
                        seen = await self.observe(seen.spec, seen.stream, seen.group)
                        if obstacle := self.ownership.obstacle(seen):
                            raise obstacle
                return result + await self._report(seen)
        except KubeError as error:
            message = f"Recovery is on hold: pods cannot be read. {error}"
            return result + Result(Problem(Reason.KUBERNETES_UNREACHABLE, message))
        except Problem as problem:
            return result + Result(problem)
        except REDIS_ERRORS as error:
            self.lose_touch()
            return result + Result(explain(error))

    def _plan_trim(self, seen: Observation) -> Action | None:
        return self._retention.plan(seen.group, seen.stream.retention, seen.stream.name)

    async def _report(self, seen: Observation) -> Result:
        group, snapshot = seen.group, seen.snapshot
        stream = ObservedStream(
            name=seen.stream.name,
            snapshot=snapshot,
            undelivered=await self._backlog.undelivered(group, snapshot),
            # A requeued copy is no arrival.
            added=await self._backlog.added(group, snapshot) - snapshot.totals.get("requeued", 0),
            takeable=seen.redelivery.takeable,
            trim_blocked_by=self._retention.blocked_by,
            foreign_pods=self._recovery.foreign_pods,
        )
        return Result(streams=(stream,)) + self._redelivery.report(seen) + self._retention.report()
