"""Many idle groups under one autoscaler: applying them, and what they cost."""

import asyncio
import time
from collections.abc import Sequence

import psutil
from prometheus_client.parser import text_string_to_metric_families

from bench.scaling import kubelet, sides
from bench.scaling.results import Record
from bench.scaling.stage import GROUP, Session, collection
from dev import workloads
from dev.cluster.base import Cluster, Manifest

_WRITES = {"POST", "PUT", "PATCH", "APPLY", "DELETE"}
# Leaders and the API server renew their Leases whatever the groups do; reviews store nothing.
_NOT_COUNTED = {"leases", "endpoints", "endpointslices", "subjectaccessreviews", "tokenreviews"}


class Fleet:
    def __init__(self, session: Session, side: str) -> None:
        self.session, self.side = session, side
        self._template = kubelet.unscheduled(
            workloads.example(session.stage.cluster, "plain")["spec"]["template"]
        )
        self._ready: set[str] = set()
        sample = self.manifests("sample")[-1]
        session.spawn(self._watch(collection(sample["apiVersion"], sample["kind"])))

    def manifests(self, name: str, redis_address: str | None = None) -> list[Manifest]:
        address = redis_address or self.session.stage.redis_address
        return sides.manifests(self.side, name, address, self._template)

    async def _watch(self, path: str) -> None:
        async for _, scaler in self.session.watch(path):
            (self._ready.add if sides.is_ready(scaler) else self._ready.discard)(scaler["metadata"]["name"])

    async def ready_among(self, names: Sequence[str], *, within: float) -> int:
        deadline = time.monotonic() + within
        while True:
            ready = len(self._ready.intersection(names))
            if ready == len(names) or time.monotonic() > deadline:
                return ready
            await asyncio.sleep(0.2)

    async def apply(self, names: Sequence[str], *, patience: float) -> Record:
        """KEDA's StatefulSets are made before the clock starts; Streamherd has to make its own."""
        session, groups = self.session, [self.manifests(name) for name in names]
        pipeline = session.redis.pipeline(transaction=False)
        for name in names:
            pipeline.xgroup_create(name, GROUP, "0", mkstream=True)
        await pipeline.execute()
        await asyncio.gather(*(session.create(workers) for *before, _ in groups for workers in before))
        began = time.monotonic()
        await asyncio.gather(*(session.create(scaler) for *_, scaler in groups))
        ready = await self.ready_among(names, within=patience - (time.monotonic() - began))
        return {"ready": ready, "ready_after": time.monotonic() - began}

    async def settle(self) -> None:
        """Wait out the writes that follow from applying, or a minute if they never end."""
        before = None
        for _ in range(12):
            writes = await asyncio.to_thread(api_writes, self.session.stage.cluster)
            if writes == before:
                return
            before = writes
            await asyncio.sleep(5)

    async def cost(self, processes: Sequence[psutil.Process], seconds: float) -> Record:
        def cpu_seconds() -> float:
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        redis, cluster = self.session.redis, self.session.stage.cluster
        writes = await asyncio.to_thread(api_writes, cluster)
        redis_before = await redis.info("cpu")
        cpu, began = cpu_seconds(), time.monotonic()
        await asyncio.sleep(seconds)
        cpu, seconds = cpu_seconds() - cpu, time.monotonic() - began
        redis_after = await redis.info("cpu")
        return {
            "cores": cpu / seconds,
            "redis_cores": sum(redis_after[k] - redis_before[k] for k in ("used_cpu_sys", "used_cpu_user"))
            / seconds,
            "megabytes": sum(process.memory_info().rss for process in processes) / 2**20,
            # Our own connections come through the Unix socket.
            "connections": sum("U" not in client["flags"] for client in await redis.client_list()),
            "writes": await asyncio.to_thread(api_writes, cluster) - writes,
        }


def api_writes(cluster: Cluster) -> int:
    """Write requests so far, as the API server itself counts them."""
    lines = cluster.kubectl("get", "--raw", "/metrics").splitlines()
    requests = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    samples = (sample for family in text_string_to_metric_families(requests) for sample in family.samples)
    writes = (sample for sample in samples if sample.labels["verb"] in _WRITES)
    return int(sum(sample.value for sample in writes if sample.labels["resource"] not in _NOT_COUNTED))
