"""One run, from the first entry to the audit."""

import asyncio
import contextlib
import dataclasses
import json
import sys
import time
from pathlib import Path

import psutil
from redis.exceptions import RedisError

from chaos.audit import Audit, audit
from chaos.faults import Faults
from chaos.history import History
from chaos.plan import GROUPS, Fault, Profile, schedule
from chaos.processes import OPERATOR, PodProcess, Processes
from chaos.stage import Stage
from chaos.traffic import Traffic
from streamherd.api.names import GROUP_LABEL
from streamherd.kube.paths import PODS, RESOURCES

STUCK_AFTER = 60.0
"""Seconds without any change, after the last fault, until what is left counts as stranded."""
LONGEST_DRAIN = 600.0


class Run:
    def __init__(self, stage: Stage, profile: Profile, seed: int) -> None:
        self._stage, self._profile, self._seed = stage, profile, seed
        self._history = History()
        self._traffic = Traffic(stage, self._history)
        self._processes = Processes(stage, self._on_end)
        self._started = time.time()

    async def play(self, *, recovery: bool, output: Path) -> Audit:
        """Without `recovery` the groups are suspended: the operator looks on, and changes nothing."""
        steps = schedule(self._profile, self._seed)
        if not recovery:
            steps = [step for step in steps if step.fault is not Fault.OPERATOR_KILLED]
            for group in GROUPS:
                await self._stage.api.patch(
                    RESOURCES.path(self._stage.namespace, group), {"spec": {"suspend": True}}
                )
        faults = Faults(self._stage, self._profile, self._history, self._traffic, self._processes)
        try:
            async with asyncio.TaskGroup() as background:
                watching = background.create_task(self._processes.watch(5 if self._profile.soak else 1))
                following = background.create_task(self._follow())
                async with asyncio.TaskGroup() as tasks:
                    for group in GROUPS:
                        tasks.create_task(self._traffic.produce(group, self._profile, self._seed))
                    for step in steps:
                        tasks.create_task(faults.strike(step))
                pending, ghosts = await self._drain()
                watching.cancel()
                following.cancel()
            await self._traffic.read_ledger()
            remains = dataclasses.replace(await self._traffic.remains(), pending=pending, ghosts=ghosts)
            return audit(self._history, remains)
        finally:
            await self._traffic.close()
            self._keep_evidence(output)

    async def _on_end(self, process: PodProcess) -> None:
        if process.role != OPERATOR:
            await self._traffic.note_orphans(process.doomed_by, process.role, process.pod)

    async def _follow(self) -> None:
        history = self._history
        while True:
            await asyncio.sleep(5)
            await self._traffic.read_ledger()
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
            except RedisError:
                if time.monotonic() > deadline:
                    raise
                continue
            pods = await self._stage.api.list(PODS.path(self._stage.namespace), labelSelector=GROUP_LABEL)
            names = {pod["metadata"]["name"] for pod in pods}
            ghosts = [f"{group}/{name}" for group, name in pending if name not in names]
            if (state := (pending, ghosts, len(self._history.done))) != last:
                last, changed_at = state, time.monotonic()
            clean = not (any(unread) or any(pending.values()) or ghosts)
            if clean or time.monotonic() > min(changed_at + STUCK_AFTER, deadline):
                return {f"{group}/{name}": count for (group, name), count in pending.items()}, ghosts

    def _keep_evidence(self, output: Path) -> None:
        history, cluster = self._history, self._stage.cluster
        output.mkdir(parents=True, exist_ok=True)
        events = [{"at": strike.began, **dataclasses.asdict(strike)} for strike in history.strikes]
        for orphans in history.orphans:
            done = [history.done[n] for n in orphans.numbers if n in history.done and n not in history.fates]
            waited = round(max(done, default=orphans.at) - orphans.at, 2)
            events.append(dataclasses.asdict(orphans) | {"numbers": len(orphans.numbers), "waited": waited})
        lines = [json.dumps(event) for event in sorted(events, key=lambda event: event["at"])]
        (output / "timeline.jsonl").write_text("\n".join(lines))
        (output / "memory.json").write_text(json.dumps(history.memory))
        # From the nodes' disks, since kubectl would show only each container's last run.
        logs = sorted(cluster.directory.glob(f"node*/log/pods/{self._stage.namespace}*/*/*.log"))
        with (output / "pods.log").open("w") as file:
            for log in logs:
                with contextlib.suppress(FileNotFoundError):
                    file.write(f"==> {log.parent.parent.name} {log.name}\n{log.read_text(errors='replace')}")
        (output / "describe.txt").write_text(cluster.kubectl("describe", "scg", "-n", self._stage.namespace))
