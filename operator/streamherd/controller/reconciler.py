"""One resource's loop: observe, decide, act, report, wait."""

import asyncio
import json
import logging
import random
import time
from contextlib import suppress

from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.endpoints import ResolvedRedis
from streamherd.controller.findings import Findings
from streamherd.controller.herd import Herd
from streamherd.controller.publisher import Publisher
from streamherd.controller.report import Report
from streamherd.controller.reporter import next_status
from streamherd.controller.retirement import retire
from streamherd.controller.sizer import Size, Sizer
from streamherd.controller.workload import Workload
from streamherd.kube import children
from streamherd.kube.client import KubeError
from streamherd.kube.events import Event
from streamherd.kube.inventory import Key
from streamherd.policy import ownership, workers
from streamherd.policy.scaling import WorkerState
from streamherd.streams.errors import REDIS_ERRORS, explain
from streamherd.streams.tasks import sleep_until

logger = logging.getLogger(__name__)

# Seconds between passes. An idle group is watched by its link's pulse instead.
_BUSY_INTERVAL = 0.5
_LONGEST_BUSY_INTERVAL = 8.0
_IDLE_INTERVAL = 60.0
_UNSETTLED_INTERVAL = 1.0
_LONGEST_RETRY = 4.0
_BUSY_PASSES_PER_SECOND = 300
_REDIS_DEADLINE = 20.0


class Reconciler:
    def __init__(self, context: Context, key: Key, resource: StreamConsumerGroup) -> None:
        self._context = context
        self._key = key
        self.resource = resource
        self._status = resource.status
        me = ownership.Owner(context.cluster_id, *key, resource.metadata.uid)
        self._herd = Herd(context, key, me, resource.status)
        self._workload = Workload(context, key)
        self._sizer = Sizer(resource.status)
        self._publisher = Publisher(context, resource)
        self._woken = asyncio.Event()
        self._template: tuple[object, str] | None = None
        self._failures = 0
        self.departed = False

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        context, loop = self._context, "/".join(self._key)
        try:
            while not self.departed:
                self._woken.clear()
                self._herd.rise()
                context.health.beat(loop, within=600)
                wait = await self._guarded_pass()
                context.health.rest(loop)
                await sleep_until(self._woken, at_most=wait)
            self._herd.rise()
            await self._publisher.close()
            self._withdraw_report()
            await retire(context, self._key, self.resource, self._herd, self._woken)
        finally:
            context.health.rest(loop)
            self._withdraw_report()
            await self._publisher.close()
            await self._herd.close()

    def _withdraw_report(self) -> None:
        report = self._context.reports.get(self._key)
        # A new resource of the same name may already have its own.
        if report and report.status is self._status:
            del self._context.reports[self._key]
            self._context.busy.discard(self._key)

    async def _guarded_pass(self) -> float:
        health, started = self._context.health, time.monotonic()
        try:
            return await self._pass()
        except Exception:
            health.errors["internal"] += 1
            logger.exception("A pass failed", extra={"namespace": self._key[0], "resource": self._key[1]})
            return _LONGEST_RETRY
        finally:
            health.passes += 1
            health.pass_seconds += time.monotonic() - started

    async def _pass(self) -> float:
        """Returns how long to wait for the next."""
        resource, findings = self.resource, Findings()
        size = Size(self._present, "The size is held until the cause in the Ready condition is mended.")
        try:
            suspended = resource.suspended
            await self._workload.check_name(resource)
            redis = await self._tend_streams(resource, findings)
            if findings.problem and findings.problem.reason == "RedisUnreachable" and not self._failures:
                # One dropped connection is no news.
                self._failures = 1
                return 0.1
            seen = self._herd.figures if redis and not findings.problem else None
            pods = self._context.inventory.pods(self._key)
            size = self._sizer.choose(resource, seen, pods, self._present, findings)
            template = self._pod_template(resource, redis, findings) if redis and seen else None
            if suspended:
                self._foresee(template, size, findings)
                size = Size(self._present, "The size is held while the group is suspended.")
            else:
                await self._act(resource, template, size, findings)
        except Problem as problem:
            findings.fail(problem)
        except KubeError as error:
            self._context.health.errors["kubernetes"] += 1
            reason = "KubernetesRefused" if error.status in (400, 401, 403, 422) else "KubernetesUnreachable"
            findings.fail(Problem(reason, f"A request to the API server failed: {error}"))
        self._failures = self._failures + 1 if findings.problem else 0
        self._inspect_pods(size, findings)
        self._report(resource, size, findings)
        return min(findings.recheck_in, self._interval())

    @property
    def _present(self) -> int:
        return self._workload.current.replicas if self._workload.current else 0

    async def _tend_streams(self, resource: StreamConsumerGroup, findings: Findings) -> ResolvedRedis | None:
        pods = self._context.inventory.pods(self._key)
        worker_ready = bool(workers.ordinals_in(WorkerState.READY, pods, time.time()))
        try:
            async with asyncio.timeout(_REDIS_DEADLINE):
                redis = await self._herd.connect(resource.spec, refresh=self._failures > 0)
                await self._herd.tend(resource, findings, replicas=self._present, worker_ready=worker_ready)
        except (Problem, *REDIS_ERRORS) as error:
            self._context.health.errors["redis"] += 1
            self._herd.lose_touch()
            findings.fail(explain(error))
            return None
        if redis.untidy_keys:
            message = (
                f"There is white space around the value of {', '.join(redis.untidy_keys)}. "
                "The operator and its library drop it, but other workers get it in their variables. "
                "Write the Secret without it."
            )
            findings.warn("UntidySecret", Problem("WhiteSpaceInSecret", message))
        return redis

    def _pod_template(
        self, resource: StreamConsumerGroup, redis: ResolvedRedis, findings: Findings
    ) -> str | None:
        inputs = (resource.metadata.generation, redis)
        if self._template is None or self._template[0] != inputs:
            try:
                self._template = (
                    inputs,
                    json.dumps(children.pod_template(resource, redis.endpoint, redis.credentials_version)),
                )
            except Problem as problem:
                findings.fail(problem)
                return None
        return self._template[1]

    async def _act(
        self, resource: StreamConsumerGroup, template: str | None, size: Size, findings: Findings
    ) -> None:
        before = self._present
        await self._workload.apply(resource, template, size.replicas, findings)
        if self._present != before:
            message = f"Scaled from {before} to {self._present}. {size.why}"
            findings.events.append(Event("ScaledUp" if self._present > before else "ScaledDown", message))
        if template:
            staying = size.replicas if size.draining_from is None else size.draining_from
            pods = self._context.inventory.pods(self._key).values()
            # A process that was still starting when its pod was deleted has missed the SIGTERM.
            leaving = [pod.name for pod in pods if pod.ordinal >= staying or pod.deletion_deadline]
            # The next pass reports it if Redis stays away.
            with suppress(*REDIS_ERRORS):
                await self._herd.drain(leaving)
            await self._workload.keep_budget(resource)
        if refusal := await self._workload.refusal(findings):
            findings.fail(refusal)

    def _foresee(self, template: str | None, size: Size, findings: Findings) -> None:
        findings.warn(
            "Suspended", Problem("Suspended", "Nothing is changed. status.wouldDo says what would be.")
        )
        if self._workload.current is None:
            findings.would_do.append(f"Make the StatefulSet, with {size.replicas} replicas.")
            findings.fail(Problem("Suspended", "No workers are made until suspend is turned off."))
            return
        if template and self._workload.is_outdated(template):
            findings.would_do.append("Write the StatefulSet's spec afresh.")
        if size.replicas != self._present:
            findings.would_do.append(f"Scale from {self._present} to {size.replicas}.")

    def _inspect_pods(self, size: Size, findings: Findings) -> None:
        pods, now, current = self._context.inventory.pods(self._key), time.time(), self._workload.current
        rolling_out = bool(current and current.rolling_out)
        if unready := workers.unreadiness(pods, size.replicas, rolling_out=rolling_out, now=now):
            findings.fail(unready)
        findings.warn("NodeLost", workers.lost_nodes(pods, now))
        views = [stream.view for stream in self._herd.figures]
        findings.warn(
            "UnexpectedConsumers", workers.foreign_names(self._key[1], views, pods, self._herd.strangers, now)
        )
        if not workers.settled(pods, views, now):
            findings.recheck(_UNSETTLED_INTERVAL)

    def _report(self, resource: StreamConsumerGroup, size: Size, findings: Findings) -> None:
        context, herd = self._context, self._herd
        self._status = next_status(
            self._status,
            resource,
            findings,
            herd=herd,
            pods=context.inventory.pods(self._key),
            size=size,
            rates=self._sizer.rates,
            operator=context.operator,
        )
        self._publisher.publish(self._status, findings.events)
        context.reports[self._key] = Report(
            resource.spec, self._status, {each.name: each.view for each in herd.figures}
        )

    def _interval(self) -> float:
        busy = self._context.busy
        busy.discard(self._key)
        seen_all = len(self._herd.figures) == len(self.resource.spec.streams)
        retry = min(_LONGEST_RETRY, 0.25 * 2 ** min(self._failures, 8)) * random.uniform(0.8, 1)
        if self._failures and not seen_all:
            return retry
        if self._herd.rest(self.wake):
            return retry if self._failures else _IDLE_INTERVAL * random.uniform(0.7, 1)
        busy.add(self._key)
        return min(max(_BUSY_INTERVAL, len(busy) / _BUSY_PASSES_PER_SECOND), _LONGEST_BUSY_INTERVAL)
