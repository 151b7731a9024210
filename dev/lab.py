"""A namespace with its own Redis, and handles on the groups in it, for the demo and the tests."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from dev import workloads
from dev.cluster.base import Cluster, Manifest
from dev.shell import eventually
from streamherd.api.names import GROUP_LABEL
from streamherd.kube.client import KubeClient
from streamherd.kube.paths import EVENTS, PODS, RESOURCES


async def until(check: Callable[[], Any], timeout: float = 120) -> Any:
    """`eventually`, at a pace and with a patience that suit pods on a busy machine."""
    return await eventually(check, timeout=timeout, interval=0.25)


class Lab:
    def __init__(self, cluster: Cluster, namespace: str, api: KubeClient, redis: Redis) -> None:
        self.cluster = cluster
        self.namespace = namespace
        self.api = api
        self.redis = redis

    def example(self, name: str, **spec: Any) -> "Group":
        """An example's group, not yet applied, with these fields of its spec replaced; None removes one."""
        manifest = workloads.example(self.cluster, name)
        manifest["spec"] = {
            key: value for key, value in (manifest["spec"] | spec).items() if value is not None
        }
        return Group(self, manifest)

    def kubectl(self, *arguments: object) -> str:
        return self.cluster.kubectl("--namespace", self.namespace, *arguments)

    def apply(self, *manifests: Manifest) -> None:
        self.cluster.apply(*manifests, namespace=self.namespace)

    async def delete_pod(self, name: str, *, force: bool = False) -> None:
        query = {"gracePeriodSeconds": 0} if force else None
        await self.api.request("DELETE", PODS.path(self.namespace, name), query=query)


@contextlib.asynccontextmanager
async def open_lab(cluster: Cluster, namespace: str) -> AsyncIterator[Lab]:
    """The namespace enforces restricted Pod Security, and is deleted afterwards."""
    cluster.create_namespace(namespace)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(
            cluster.kubectl, "delete", "namespace", namespace, "--wait=false", "--ignore-not-found"
        )
        await asyncio.to_thread(workloads.start_redis, cluster, namespace)
        port = stack.enter_context(cluster.forward(namespace, "redis", 6379))
        redis = await stack.enter_async_context(Redis.from_url(f"redis://127.0.0.1:{port}", protocol=2))
        api = await KubeClient.connect(cluster.kubeconfig)
        stack.push_async_callback(api.close)

        async def answers() -> bool:
            with contextlib.suppress(RedisError):
                return bool(await redis.ping())
            return False

        await until(answers)
        yield Lab(cluster, namespace, api, redis)


class Group:
    """One StreamConsumerGroup whose workers, like the examples', count each entry's `id` in a hash."""

    def __init__(self, lab: Lab, manifest: Manifest) -> None:
        self.lab = lab
        self.manifest = manifest
        self.spec: Manifest = manifest["spec"]
        self._redis: Any = lab.redis
        self._ids = itertools.count()

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def stream(self) -> str:
        return str(self.spec["streams"][0]["name"])

    @property
    def group(self) -> str:
        return str(self.spec["group"])

    @property
    def worker(self) -> Manifest:
        container: Manifest = self.spec["template"]["spec"]["containers"][0]
        return container

    def apply(self) -> None:
        self.lab.apply(self.manifest)

    async def start(self) -> "Group":
        self.apply()
        await self.ready()
        return self

    # Kubernetes

    async def resource(self) -> Manifest:
        return await self.lab.api.get(RESOURCES.path(self.lab.namespace, self.name)) or {}

    async def status(self) -> Manifest:
        return dict((await self.resource()).get("status", {}))

    async def condition(self, kind: str) -> Manifest | None:
        """The condition, if it is true."""
        conditions = (await self.status()).get("conditions", [])
        return next((c for c in conditions if (c["type"], c["status"]) == (kind, "True")), None)

    async def pods(self) -> dict[str, Manifest]:
        found = await self.lab.api.list(
            PODS.path(self.lab.namespace), labelSelector=f"{GROUP_LABEL}={self.name}"
        )
        return {pod["metadata"]["name"]: pod for pod in found}

    async def events(self) -> list[Manifest]:
        selector = f"involvedObject.kind={self.manifest['kind']},involvedObject.name={self.name}"
        return await self.lab.api.list(EVENTS.path(self.lab.namespace), fieldSelector=selector)

    async def ready(self, replicas: int | None = None) -> None:
        """Wait until the latest spec is Ready, with this many workers if that is given."""

        async def check() -> bool:
            resource = await self.resource()
            status = resource.get("status", {})
            assert status.get("observedGeneration") == resource["metadata"]["generation"], status
            assert ("Ready", "True") in [(c["type"], c["status"]) for c in status["conditions"]], status
            assert replicas is None or status["replicas"] == status["readyReplicas"] == replicas, status
            return True

        await until(check)

    async def gone(self) -> None:
        """Wait until no worker is left."""

        async def check() -> bool:
            return not await self.pods()

        await until(check)

    # Redis

    async def send(
        self,
        count: int,
        work_ms: int | str = 0,
        encode: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    ) -> list[str]:
        """Add entries in one step, noting each id in a set."""
        ids = [f"n{next(self._ids)}" for _ in range(count)]
        async with self._redis.pipeline() as transaction:
            for name in ids:
                transaction.xadd(self.stream, encode({"id": name, "work_ms": work_ms}))
            await transaction.sadd(f"{self.stream}:sent", *ids).execute()
        return ids

    async def sent(self) -> set[str]:
        return {name.decode() for name in await self._redis.smembers(f"{self.stream}:sent")}

    async def done(self) -> dict[str, int]:
        """How many times each entry was done."""
        counts = await self._redis.hgetall(f"{self.stream}:done:{self.group}")
        return {name.decode(): int(count) for name, count in counts.items()}

    async def done_count(self) -> int:
        return int(await self._redis.hlen(f"{self.stream}:done:{self.group}"))

    async def consumers(self) -> dict[str, int]:
        """How many entries each consumer holds."""
        found = await self._redis.xinfo_consumers(self.stream, self.group)
        return {consumer["name"].decode(): consumer["pending"] for consumer in found}

    async def ghosts(self) -> set[str]:
        """Consumers that are neither a pod nor one of the operator's holding consumers."""
        names = set(await self.consumers()) - set(await self.pods())
        return {name for name in names if not name.startswith("streamherd:")}

    async def no_ghosts(self) -> None:
        async def check() -> bool:
            ghosts = await self.ghosts()
            assert not ghosts, f"ghosts: {ghosts}"
            return True

        await until(check)

    async def holder(self, at_least: int = 2) -> str:
        """Wait for a pod that is in mid-batch."""

        async def find() -> str | None:
            held = (await self.consumers()).items()
            return next((name for name, n in held if n >= at_least and name.startswith(self.name)), None)

        return str(await until(find))

    async def finished(self, *, but_for: frozenset[str] = frozenset(), timeout: float = 120) -> None:
        """Wait until every entry that was sent is done, and nothing is pending."""

        async def check() -> bool:
            consumers = await self.consumers()
            assert not any(consumers.values()), f"pending: {consumers}"
            missing = await self.sent() - but_for - set(await self.done())
            assert not missing, f"{len(missing)} not done, such as {sorted(missing)[:5]}"
            return True

        await until(check, timeout)
