"""One resource's loop: observe, plan, act, report, wait."""

import asyncio
import logging
import random
import time
from collections.abc import Sequence

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.spec import Spec
from streamherd.controller.context import Context
from streamherd.controller.deletion import clean_up
from streamherd.controller.groups.resource import ResourceGroups
from streamherd.controller.http.metrics import Report
from streamherd.controller.plan import Action, carry_out
from streamherd.controller.redis.endpoints import ResolvedRedis
from streamherd.controller.replicas import Replicas, held
from streamherd.controller.result import Result, recheck, warning
from streamherd.controller.status.build import next_status
from streamherd.controller.status.writer import StatusWriter
from streamherd.controller.workload.budget import Budget
from streamherd.controller.workload.refused_pods import RefusedPods
from streamherd.controller.workload.replacement import Replacer
from streamherd.controller.workload.stateful_set import StatefulSetWriter
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key
from streamherd.logs import about
from streamherd.policy import workers
from streamherd.policy.scaling import Decision
from streamherd.policy.summary import ObservedStream
from streamherd.policy.work import WorkHistory
from streamherd.streams.client.errors import REDIS_ERRORS, explain
from streamherd.streams.tasks import sleep_until

logger = logging.getLogger(__name__)

# Seconds between passes. An idle group is watched by the idle poll instead.
_BUSY_INTERVAL = 0.5
_LONGEST_BUSY_INTERVAL = 8.0
_IDLE_INTERVAL = 60.0
_UNSETTLED_INTERVAL = 1.0
_LONGEST_RETRY = 4.0
_BUSY_PASSES_PER_SECOND = 300
_REDIS_DEADLINE = 20.0


class Reconciler:
    def __init__(self, context: Context, key: Key, resource: StreamConsumerGroup) -> None:
        self._context, self._key = context, key
        self.resource, self.departed = resource, False
        self._status = resource.status
        self._groups = ResourceGroups(context, key, resource.metadata.uid, resource.status)
        self._stateful_set = StatefulSetWriter(context, key)
        self._budget, self._refused_pods = Budget(context), RefusedPods(context, key)
        self._replacer, self._work = Replacer(context, key), WorkHistory()
        self._replicas = Replicas(resource.status)
        self._writer = StatusWriter(context, resource)
        self._woken = asyncio.Event()
        self._failures = 0

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        context, loop = self._context, "/".join(self._key)
        try:
            while not self.departed:
                self._woken.clear()
                context.health.expect(loop, within=600)
                wait = await self._pass_and_report(self.resource)
                context.health.done(loop)
                await sleep_until(self._woken, at_most=wait)
                self._groups.unwatch()
            await self._stop_reporting()
            await clean_up(context, self._key, self.resource, self._groups, self._woken)
        finally:
            context.health.done(loop)
            await self._stop_reporting()
            await self._groups.close()

    async def _pass_and_report(self, resource: StreamConsumerGroup) -> float:
        """Returns how long to wait for the next."""
        health, started = self._context.health, time.monotonic()
        try:
            result, size = await self._pass(resource)
            self._failures = self._failures + 1 if result.problem else 0
            if result.problem and result.problem.reason is Reason.REDIS_UNREACHABLE and self._failures == 1:
                self._writer.publish(self._status, result.events)  # One dropped connection is no news.
                return 0.1
            result += self._inspect_pods(result.streams, size)
            self._report(resource, result, size)
            return min(result.recheck_in, self._interval(resource, result.streams))
        except Exception:
            health.errors["internal"] += 1
            logger.exception("A pass failed", extra=about(*self._key))
            return _LONGEST_RETRY
        finally:
            health.passes += 1
            health.pass_seconds += time.monotonic() - started

    async def _pass(self, resource: StreamConsumerGroup) -> tuple[Result, Decision]:
        """First the streams and then the workers, whose size depends on what recovery has done."""
        result, inventory = Result(), self._context.inventory
        size = held(inventory.replicas(self._key), " until the cause in the Ready condition is mended")
        try:
            suspended = resource.suspended
            await self._stateful_set.check_name(resource)
            result, redis = await self._reconcile_streams(resource.spec, suspended)
            streams = () if result.problem else result.streams
            pods, present = inventory.pods(self._key), inventory.replicas(self._key)
            size = self._replicas.choose(resource, streams, pods, present)
            invalid, template = self._stateful_set.template(resource, redis if streams else None)
            result += Result(invalid) + recheck(size.recheck_in)
            for action in (
                self._stateful_set.plan(resource, template, size),
                self._groups.plan_draining(streams, workers.leaving(pods, size)),
                self._replacer.plan(resource, streams),
                self._budget.plan(resource) if template else None,
                Action(self._refused_pods.check),
            ):
                result += await carry_out(action, suspended=suspended)
            if suspended:
                result += _suspension(self._stateful_set.current is not None)
                size = held(present, " while the group is suspended")
        except Problem as problem:
            result += Result(problem)
        except KubeError as error:
            self._context.health.errors["kubernetes"] += 1
            refused = error.status in (400, 401, 403, 422)
            reason = Reason.KUBERNETES_REFUSED if refused else Reason.KUBERNETES_UNREACHABLE
            result += Result(Problem(reason, f"A request to the API server failed: {error}"))
        return result, size

    async def _reconcile_streams(self, spec: Spec, suspended: bool) -> tuple[Result, ResolvedRedis | None]:
        deadline = asyncio.get_running_loop().time() + _REDIS_DEADLINE
        try:
            async with asyncio.timeout_at(deadline):
                redis = await self._groups.connect(spec, refresh=self._failures > 0)
                observed = await self._groups.observe(spec)
        except (Problem, *REDIS_ERRORS) as error:
            self._context.health.errors["redis"] += 1
            self._groups.lose_touch()
            return Result(explain(error)), None
        result = await self._groups.reconcile(spec, observed, suspended=suspended, deadline=deadline)
        return result + warning("UntidySecret", redis.untidiness), redis

    def _inspect_pods(self, streams: Sequence[ObservedStream], size: Decision) -> Result:
        pods, now, current = self._context.inventory.pods(self._key), time.time(), self._stateful_set.current
        snapshots = [stream.snapshot for stream in streams]
        foreign = {name for stream in streams for name in stream.foreign_pods}
        rolling_out, name = bool(current and current.rolling_out), self._key[1]
        return (
            Result(workers.unreadiness(pods, size.replicas, rolling_out=rolling_out, now=now))
            + Result(warnings=self._work.warnings(self.resource, streams, pods, now))
            + warning("NodeLost", workers.lost_nodes(pods, now))
            + warning("UnexpectedConsumers", workers.foreign_names(name, snapshots, pods, foreign, now))
            + recheck(None if workers.settled(pods, snapshots, now) else _UNSETTLED_INTERVAL)
        )

    def _report(self, resource: StreamConsumerGroup, result: Result, size: Decision) -> None:
        self._status, events = next_status(
            self._status,
            resource,
            result,
            groups=self._groups,
            pods=self._context.inventory.pods(self._key),
            size=size,
            rates=self._replicas.scaler.rates,
            operator=self._context.operator,
        )
        self._writer.publish(self._status, events)
        snapshots = {stream.name: stream.snapshot for stream in result.streams}
        self._context.reports[self._key] = Report(resource.spec, self._status, snapshots)

    async def _stop_reporting(self) -> None:
        report = self._context.reports.get(self._key)
        # A new resource of the same name may already have its own.
        if report and report.status is self._status:
            del self._context.reports[self._key]
            self._context.busy.discard(self._key)
        await self._writer.close()

    def _interval(self, resource: StreamConsumerGroup, streams: Sequence[ObservedStream]) -> float:
        busy = self._context.busy
        busy.discard(self._key)
        retry = min(_LONGEST_RETRY, 0.25 * 2 ** min(self._failures, 8)) * random.uniform(0.8, 1)
        if len(streams) < len(resource.spec.streams):
            return retry
        if self._groups.watch_idle(streams, self.wake):
            return retry if self._failures else _IDLE_INTERVAL * random.uniform(0.7, 1)
        busy.add(self._key)
        return min(max(_BUSY_INTERVAL, len(busy) / _BUSY_PASSES_PER_SECOND), _LONGEST_BUSY_INTERVAL)


def _suspension(has_stateful_set: bool) -> Result:
    stalled = Problem(Reason.SUSPENDED, "No workers are made until suspend is turned off.")
    notice = Problem(Reason.SUSPENDED, "Nothing is changed. status.wouldDo says what would be.")
    return Result(None if has_stateful_set else stalled, {"Suspended": notice})
