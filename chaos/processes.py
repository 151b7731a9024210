"""The processes in this run's pods, found among the descendants of the nodes. It needs no API server."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import psutil

from chaos.stage import Stage

OPERATOR = "operator"


@dataclass(eq=False)
class PodProcess:
    pod: str
    role: str
    """A group's name, or OPERATOR."""
    node: str
    handle: psutil.Process
    pod_uid: str = ""
    doomed_by: str | None = None
    frozen: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def send(self, number: signal.Signals) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            self.handle.send_signal(number)
            return True
        return False


class Processes:
    def __init__(self, stage: Stage, on_end: Callable[[PodProcess], Awaitable[None]]) -> None:
        self._stage = stage
        self._on_end = on_end
        self._known: dict[psutil.Process, PodProcess] = {}

    def of(self, role: str | None = None) -> list[PodProcess]:
        found = (process for process in self._known.values() if role in (None, process.role))
        return sorted(found, key=lambda process: process.pod)

    async def watch(self, interval: float) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                for process in await asyncio.to_thread(self._newcomers):
                    self._known[process.handle] = process
                    tasks.create_task(self._follow(process))
                await asyncio.sleep(interval)

    def _newcomers(self) -> list[PodProcess]:
        found = []
        for node in ("node1", "node2"):
            first = self._stage.cluster.daemons.find(node)
            for handle in first.children(recursive=True) if first else ():
                with contextlib.suppress(psutil.Error):
                    if handle not in self._known and (process := self._identify(handle, node)):
                        found.append(process)
        return found

    def _identify(self, handle: psutil.Process, node: str) -> PodProcess | None:
        if not handle.name().startswith(("python", "streamherd")):
            return None
        variables = handle.environ()
        pod = variables.get("HOSTNAME", "")
        if variables.get("LEDGER_URL") == self._stage.ledger.url:
            return PodProcess(pod, variables["CONSUMER_GROUP"], node, handle, variables["POD_UID"])
        return (
            PodProcess(pod, OPERATOR, node, handle)
            if pod.startswith(self._stage.operator_namespace)
            else None
        )

    async def _follow(self, process: PodProcess) -> None:
        with contextlib.suppress(ProcessLookupError):
            descriptor, loop = os.pidfd_open(process.handle.pid), asyncio.get_running_loop()
            loop.add_reader(descriptor, process.ended.set)
            try:
                await process.ended.wait()
            finally:
                loop.remove_reader(descriptor)
                os.close(descriptor)
        process.ended.set()
        del self._known[process.handle]
        await self._on_end(process)
