"""A stand-in for the kubelet, so that hundreds of pods fit on a small machine.

The control plane, the autoscalers and Redis stay real. A pod's worker runs as a task of this process.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime

from bench.scaling.stage import GROUP, PODS, Session
from dev.cluster.base import Manifest
from streamherd.kube.client import KubeError

Program = Callable[[Mapping[str, str], asyncio.Event], Awaitable[None]]


def unscheduled(template: Manifest) -> Manifest:
    """No scheduler answers to this name, so the pods are left to the stand-in."""
    return template | {"spec": template["spec"] | {"schedulerName": "stand-in"}}


async def run_pods(session: Session, program: Program | None, *, start_time: float) -> None:
    stops: dict[str, asyncio.Event] = {}
    async for change, pod in session.watch(PODS):
        uid = pod["metadata"]["uid"]
        if change == "ADDED":
            stops[uid] = asyncio.Event()
            session.spawn(_run(session, pod, program, start_time, stops[uid]))
        elif change == "DELETED":
            stops.pop(uid).set()


async def _run(
    session: Session, pod: Manifest, program: Program | None, start_time: float, stop: asyncio.Event
) -> None:
    await asyncio.sleep(start_time)
    name = pod["metadata"]["name"]
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    container = pod["spec"]["containers"][0]
    running = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now}}}
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
        "containerStatuses": [{"name": container["name"], "image": container["image"], **running}],
    }
    try:
        await session.api.patch(f"{PODS}/{name}/status", {"status": status})
    except KubeError as error:
        if error.status != 404:
            raise
    if program and not stop.is_set():
        stream = name.rpartition("-")[0]
        await program({"STREAM_NAME": stream, "CONSUMER_GROUP": GROUP, "CONSUMER_NAME": name}, stop)
