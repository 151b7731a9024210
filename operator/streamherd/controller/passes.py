"""One look at one resource: observe, plan and act, first on its streams and then on its workers."""

import asyncio
import time
from collections.abc import Sequence

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.spec import Spec
from streamherd.controller.context import Context
from streamherd.controller.groups.resource import ResourceGroups
from streamherd.controller.ignored import IgnoredScale, unexpanded_pattern
from streamherd.controller.plan import Action, carry_out
from streamherd.controller.redis.endpoints import ResolvedRedis
from streamherd.controller.replicas import Replicas, held
from streamherd.controller.result import Result, recheck, warning
from streamherd.controller.workload.budget import Budget
from streamherd.controller.workload.refused_pods import RefusedPods
from streamherd.controller.workload.replacement import Replacer
from streamherd.controller.workload.stateful_set import StatefulSetWriter
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key
from streamherd.policy import workers
from streamherd.policy.scaling import Decision, MeasuredRates
from streamherd.policy.summary import ObservedStream
from streamherd.policy.work import WorkHistory
from streamherd.streams.client.errors import REDIS_ERRORS, explain

_UNSETTLED_INTERVAL = 1.0
_REDIS_DEADLINE = 20.0


class Passes:
    """The steps, which remember what they need between passes, and what the latest pass came to."""

    def __init__(self, context: Context, key: Key, resource: StreamConsumerGroup) -> None:
        self._context, self._key = context, key
        self.groups = ResourceGroups(context, key, resource.metadata.uid, resource.status)
        self.ignored_scale = IgnoredScale(context, key, resource.status)
        self._stateful_set = StatefulSetWriter(context, key)
        self._budget, self._refused_pods = Budget(context), RefusedPods(context, key)
        self._replacer, self._work = Replacer(context, key), WorkHistory()
        self._replicas = Replicas(resource.status)
        self.result, self.size = Result(), self._held()
        self.rates: MeasuredRates | None = None
        """None unless this pass measured them."""
        self.failure: Reason | None = None
        """Why a step failed. Pods that are not ready are no failure of ours."""

    @property
    def saw_all(self) -> bool:
        """Whether every stream that the workers read was seen."""
        return 0 < len(self.result.streams) == len(self.groups.in_use)

    async def run(self, resource: StreamConsumerGroup, *, after_failure: bool) -> None:
        self.result, self.size, self.rates = Result(), self._held(), None
        try:
            self.groups.follow_streams(resource.spec)
            suspended = resource.suspended
            await self._stateful_set.check_name(resource)
            self.result, redis = await self._reconcile_streams(resource.spec, suspended, after_failure)
            streams = () if self.result.problem else self.result.streams
            self.result += Result(self.groups.obstacle) + warning("SpecIgnored", unexpanded_pattern(streams))
            await self._reconcile_workers(resource, streams, redis if streams else None)
            self.result += warning("SpecIgnored", await self.ignored_scale.check(resource))
        except Problem as problem:
            self.result += Result(problem)
        except KubeError as error:
            self._context.health.errors["kubernetes"] += 1
            refused = error.status in (400, 401, 403, 422)
            reason = Reason.KUBERNETES_REFUSED if refused else Reason.KUBERNETES_UNREACHABLE
            self.result += Result(Problem(reason, f"A request to the API server failed: {error}"))
        self.failure = self.result.problem.reason if self.result.problem else None
        self.result += self._inspect_pods(resource, self.result.streams)

    def abandon(self, problem: Problem) -> None:
        """Keep only the news of what was done: nothing that the pass saw can be relied on."""
        self.result, self.size, self.rates = Result(problem, events=self.result.events), self._held(), None

    def _held(self) -> Decision:
        present = self._context.inventory.replicas(self._key)
        return held(present, " until the cause in the Ready condition is mended")

    async def _reconcile_streams(
        self, spec: Spec, suspended: bool, after_failure: bool
    ) -> tuple[Result, ResolvedRedis | None]:
        deadline = asyncio.get_running_loop().time() + _REDIS_DEADLINE
        try:
            async with asyncio.timeout_at(deadline):
                redis = await self.groups.connect(spec, refresh=after_failure)
                observed = await self.groups.observe(spec)
        except (Problem, *REDIS_ERRORS) as error:
            self._context.health.errors["redis"] += 1
            self.groups.lose_touch()
            return Result(explain(error)), None
        result = await self.groups.reconcile(spec, observed, suspended=suspended, deadline=deadline)
        return result + warning("UntidySecret", redis.untidiness), redis

    async def _reconcile_workers(
        self, resource: StreamConsumerGroup, streams: Sequence[ObservedStream], redis: ResolvedRedis | None
    ) -> None:
        inventory, suspended = self._context.inventory, resource.suspended
        invalid, template = await self._stateful_set.template(resource, redis, self.groups.in_use)
        pods, present = inventory.pods(self._key), inventory.replicas(self._key)
        self.size = size = self._replicas.choose(resource, streams, pods, present)
        self.rates = self._replicas.scaler.rates if streams else None
        self.result += Result(invalid) + recheck(size.recheck_in)
        for action in (
            self._stateful_set.plan(resource, template, size),
            self.groups.plan_draining(streams, workers.leaving(pods, size)),
            self._replacer.plan(resource, streams),
            self._budget.plan(resource) if template else None,
            Action(self._refused_pods.check),
        ):
            self.result += await carry_out(action, suspended=suspended)
        if suspended:
            self.result += _suspension(self._stateful_set.current is not None)
            self.size = held(present, " while the group is suspended")

    def _inspect_pods(self, resource: StreamConsumerGroup, streams: Sequence[ObservedStream]) -> Result:
        pods, now, current = self._context.inventory.pods(self._key), time.time(), self._stateful_set.current
        snapshots = [stream.snapshot for stream in streams]
        foreign = {name for stream in streams for name in stream.foreign_pods}
        rolling_out, name = bool(current and current.rolling_out), self._key[1]
        return (
            Result(workers.unreadiness(pods, self.size.replicas, rolling_out=rolling_out, now=now))
            + Result(warnings=self._work.warnings(resource, streams, pods, now))
            + warning("NodeLost", workers.lost_nodes(pods, now))
            + warning("UnexpectedConsumers", workers.foreign_names(name, snapshots, pods, foreign, now))
            + recheck(None if workers.settled(pods, snapshots, now) else _UNSETTLED_INTERVAL)
        )


def _suspension(has_stateful_set: bool) -> Result:
    stalled = Problem(Reason.SUSPENDED, "No workers are made until suspend is turned off.")
    notice = Problem(Reason.SUSPENDED, "Nothing is changed. status.wouldDo says what would be.")
    return Result(None if has_stateful_set else stalled, {"Suspended": notice})
