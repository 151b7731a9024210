"""One run, from the first entry to the audit."""

import asyncio
import contextlib
import dataclasses
import sys
import time
from functools import partial
from pathlib import Path

import psutil
from redis.exceptions import RedisError

from chaos.audit import Audit, audit
from chaos.evidence import Evidence
from chaos.faults import Faults
from chaos.history import History, Strike
from chaos.plan import FAILED, GROUPS, Fault, Profile, schedule
from chaos.processes import OPERATOR, PodProcess, Processes
from chaos.stage import Stage
from chaos.traffic import Traffic
from dev.lab import until
from streamherd.api.names import GROUP_LABEL
from streamherd.kube.client import KubeError
from streamherd.kube.paths import PODS, RESOURCES
from streamherd.streams.tasks import end

STUCK_AFTER = 60.0
"""Seconds without any change, after the last fault, until what is left counts as stranded."""
LONGEST_DRAIN = 600.0
# A kubelet that lost the API server may wait this long to watch again, and until then starts no new pod.
KUBELET_BACK_OFF = 60.0


class Run:
    def __init__(self, stage: Stage, profile: Profile, seed: int) -> None:
        self._stage, self._profile, self._seed = stage, profile, seed
        self._history = History()
        self._traffic = Traffic(stage, self._history)
        self._processes = Processes(stage, self._on_end)
        self._faults = Faults(stage, profile, self._history, self._traffic, self._processes)
        self._evidence = Evidence(stage)
        self._started = time.time()

    async def play(self, *, recovery: bool, output: Path) -> Audit:
        """Without `recovery` the groups are suspended: the operator looks on, and changes nothing."""
        for group in GROUPS:
            await until(partial(self._is_at_work, group))
        steps = schedule(self._profile, self._seed)
        if not recovery:
            # These two wait for the operator to act.
            steps = [step for step in steps if step.fault not in (Fault.OPERATOR_KILLED, Fault.WORKER_BROKEN)]
            for group in GROUPS:
                await self._stage.api.patch(
                    RESOURCES.path(self._stage.namespace, group), {"spec": {"suspend": True}}
                )
        try:
            async with asyncio.TaskGroup() as background:
                watching = background.create_task(self._processes.watch(5 if self._profile.soak else 1))
                following = background.create_task(self._follow())
                timers = (self._time_recoveries(), self._time_renewals(), self._time_absences())
                timing = [background.create_task(each) for each in timers]
                async with asyncio.TaskGroup() as tasks:
                    for group in GROUPS:
                        tasks.create_task(self._traffic.produce(group, self._profile, self._seed))
                    for step in steps:
                        tasks.create_task(self._faults.strike(step))
                pending, ghosts = await self._drain()
                await end(watching, following, *timing)
            await self._traffic.time_recoveries()
            await self._traffic.read_ledger()
            remains = dataclasses.replace(await self._traffic.remains(), pending=pending, ghosts=ghosts)
            return audit(self._history, remains)
        finally:
            await self._traffic.close()
            self._evidence.write(self._history, output)

    async def _is_at_work(self, group: str) -> bool:
        """A pod is ready before its Python has started."""
        return len(await self._traffic.consumers(group)) >= self._profile.workers

    async def _on_end(self, process: PodProcess) -> None:
        if deletion := self._history.force_deleted.get(process.pod_uid):
            self._history.force_deleted[process.pod_uid] = dataclasses.replace(deletion, ended=time.time())
        if process.role != OPERATOR:
            cause = process.doomed_by or (FAILED if self._faults.would_crash(process) else None)
            await self._traffic.note_orphans(cause, process.role, process.pod, process.node)
        # A kubelet looks at a crashed container again only after ten seconds or so, unless its pod changes.
        await asyncio.sleep(3)
        namespace = self._stage.operator_namespace if process.role == OPERATOR else self._stage.namespace
        with contextlib.suppress(KubeError):
            touch = {"metadata": {"annotations": {"touched": str(time.time())}}}
            await self._stage.api.patch(PODS.path(namespace, process.pod), touch)

    async def _time_recoveries(self) -> None:
        while True:
            await self._traffic.time_recoveries()
            await asyncio.sleep(0.25)

    async def _time_renewals(self) -> None:
        last = None
        while True:
            with contextlib.suppress(KubeError):
                if (lease := await self._stage.lease()) != last:
                    last = lease
                    self._history.renewals.append(time.time())
            await asyncio.sleep(0.5)

    async def _time_absences(self) -> None:
        history, fault = self._history, Fault.API_SERVER_STOPPED
        while True:
            began = time.time()
            await asyncio.sleep(1)
            if any(each.fault is fault and began < each.ended + KUBELET_BACK_OFF for each in history.strikes):
                with contextlib.suppress(KubeError):
                    pods = await self._stage.api.list(PODS.path(self._stage.namespace))
                    staying = {p["metadata"]["uid"] for p in pods if "deletionTimestamp" not in p["metadata"]}
                    history.without_workers += [
                        Strike(fault, group, began, time.time())
                        for group in GROUPS
                        if not any(process.pod_uid in staying for process in self._processes.of(group))
                    ]

    async def _follow(self) -> None:
        history = self._history
        while True:
            await asyncio.sleep(5)
            await self._traffic.read_ledger()
            self._evidence.hold_logs()
            if self._profile.soak:
                for process in (*self._processes.of(OPERATOR), *self._processes.of("library")):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        name = f"{process.role} (pid {process.handle.pid})"
                        history.memory[name].append((time.time(), process.handle.memory_info().rss))
            sent = sum(len(batch.numbers) for batch in history.batches if batch.confirmed)
            print(
                f"{time.time() - self._started:5.0f} s: {sent:9,} sent, {len(history.done):9,} done, "
                f"{len(history.strikes):3} faults, {len(self._processes.of())} processes",
                file=sys.stderr,
            )

    async def _drain(self) -> tuple[dict[str, int], list[str]]:
        """Wait until all is clean, or nothing changes any more. Returns pending entries and ghosts."""
        deadline, last, changed_at = time.monotonic() + LONGEST_DRAIN, None, time.monotonic()
        while True:
            await asyncio.sleep(1)
            try:
                pending: dict[tuple[str, str], int] = {}
                unread = [await self._traffic.has_unread(group) for group in GROUPS]
                for group in GROUPS:
                    pending |= {
                        (group, name): n for name, n in (await self._traffic.consumers(group)).items()
                    }
                pods = await self._stage.api.list(PODS.path(self._stage.namespace), labelSelector=GROUP_LABEL)
            except (RedisError, KubeError):
                if time.monotonic() > deadline:
                    raise
                continue
            names = {pod["metadata"]["name"] for pod in pods}
            ghosts = [f"{group}/{name}" for group, name in pending if name not in names]
            if (state := (pending, ghosts, len(self._history.done))) != last:
                last, changed_at = state, time.monotonic()
            clean = not (any(unread) or any(pending.values()) or ghosts)
            if clean or time.monotonic() > min(changed_at + STUCK_AFTER, deadline):
                return {f"{group}/{name}": count for (group, name), count in pending.items()}, ghosts
