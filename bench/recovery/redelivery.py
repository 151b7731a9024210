"""From a worker's death, to its entry's arrival in another handler."""

import asyncio
import random
from pathlib import Path
from typing import Any

from dev import workloads
from dev.lab import Group, Lab, until
from dev.shell import eventually
from streamherd.kube.paths import PODS

_HERE = Path(__file__).parent
_WORKERS_IN_A_GROUP = 2
# The command of each kind of worker, and all that its resource sets beyond the defaults.
WORKERS = {
    "plain": (["python", "dying.py"], {"redelivery": "Requeue"}),
    "library": (["streamherd", "worker", "dying_app:app"], None),
}


async def measure(lab: Lab, kind: str, deaths: int, groups: int, seed: int) -> list[float]:
    """Seconds for each death. Several groups of two workers share the deaths, to save time."""
    command, recovery = WORKERS[kind]
    code = (_HERE / "dying.py", _HERE / "dying_app.py")
    template = workloads.template_with_code(lab.cluster, lab.namespace, command, *code)
    phases, remaining = random.Random(seed), iter(range(deaths))

    async def series(name: str) -> list[float]:
        spec = {
            "streams": [{"name": name}],
            "replicas": _WORKERS_IN_A_GROUP,
            "template": template,
            "recovery": recovery,
        }
        group = lab.example("plain", autoscaling=None, **spec)
        group.manifest["metadata"]["name"] = name
        await group.start()
        times = []
        for _ in remaining:
            await _until_all_wait_for_work(group)
            # The kubelet looks at its containers once a second: die at any point of that cycle.
            await asyncio.sleep(phases.random())
            times.append(await _one_death(group))
        return times

    results = await asyncio.gather(*(series(f"{kind}-{number}") for number in range(groups)))
    lab.kubectl("delete", "scg", "--all")
    return [seconds for times in results for seconds in times]


async def _until_all_wait_for_work(group: Group) -> None:
    async def check() -> bool:
        pods = (await group.pods()).values()
        waiting = {
            c["addr"].rpartition(":")[0] for c in await group.lab.redis.client_list() if "b" in c["flags"]
        }
        fresh = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        return sum(pod["status"].get("podIP") in waiting for pod in fresh) == _WORKERS_IN_A_GROUP

    await until(check)


async def _one_death(group: Group) -> float:
    [entry] = await group.send(1)

    async def both_deliveries() -> list[list[str]]:
        found: Any = await group.lab.redis.lrange(f"deliveries:{group.stream}:{entry}", 0, 1)
        return [delivery.decode().split() for delivery in found] if len(found) == 2 else []

    (victim, died), (_, redelivered) = await eventually(both_deliveries, timeout=120, interval=0.1)
    # A new pod, since the kubelet would make this one wait ever longer between restarts.
    path = PODS.path(group.lab.namespace, victim)
    await group.lab.api.request("DELETE", path, query={"gracePeriodSeconds": 1})
    return (int(redelivered) - int(died)) / 1e6
