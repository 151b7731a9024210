"""The cluster, the Redis and the autoscalers that a comparison runs on."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click
from redis.asyncio import Redis

from bench.scaling.keda import Keda
from dev import tools, workloads
from dev.cluster import Cluster, LocalCluster, choose, running
from dev.cluster.base import Manifest
from dev.images import EXAMPLES
from dev.shell import ROOT
from streamherd.kube.client import KubeClient
from streamherd.streams.tasks import end

NAMESPACE = "bench-scaling"
GROUP = "workers"
OPERATOR = "streamherd"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
# So that dozens of groups at once do not queue behind a limit that one group would never meet.
RAISED_LIMIT = ("--kube-api-qps=500", "--kube-api-burst=1000")

F = TypeVar("F", bound=Callable[..., Any])


def collection(api_version: str, kind: str) -> str:
    return f"/apis/{api_version}/namespaces/{NAMESPACE}/{kind.lower()}s"


STATEFULSETS = collection("apps/v1", "StatefulSet")


@dataclass
class Stage:
    cluster: Cluster
    redis_address: str
    """Host and port, for pods and autoscalers."""
    own_redis_url: str

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator["Session"]:
        api = await KubeClient.connect(self.cluster.kubeconfig)
        redis = Redis.from_url(self.own_redis_url, protocol=2, max_connections=10_000, socket_timeout=None)
        async with contextlib.aclosing(redis), asyncio.TaskGroup() as tasks:
            session = Session(self, api, redis, tasks)
            try:
                yield session
            finally:
                await end(*session.background, patience=1)
                await api.close()


class Session:
    def __init__(self, stage: Stage, api: KubeClient, redis: Redis, tasks: asyncio.TaskGroup) -> None:
        self.stage, self.api, self.redis = stage, api, redis
        self.background: set[asyncio.Task[None]] = set()
        self._tasks = tasks
        self._writes = asyncio.Semaphore(16)

    def spawn(self, work: Any) -> None:
        """Run a coroutine until the session ends. Its failure ends the session."""
        task = self._tasks.create_task(work)
        self.background.add(task)
        task.add_done_callback(self.background.discard)

    async def create(self, manifest: Manifest) -> None:
        async with self._writes:
            await self.api.create(collection(manifest["apiVersion"], manifest["kind"]), manifest, timeout=60)

    async def delete(self, manifest: Manifest) -> None:
        path = collection(manifest["apiVersion"], manifest["kind"])
        await self.api.request("DELETE", f"{path}/{manifest['metadata']['name']}")

    async def watch(self, path: str) -> AsyncIterator[tuple[str, Manifest]]:
        kubectl = [str(tools.program("kubectl")), f"--kubeconfig={self.stage.cluster.kubeconfig}"]
        process = await asyncio.create_subprocess_exec(
            *kubectl,
            "get",
            "--raw",
            f"{path}?watch=true&resourceVersion=0",
            stdout=asyncio.subprocess.PIPE,
            limit=1 << 24,
        )
        assert process.stdout
        try:
            async for line in process.stdout:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    break
                yield event["type"], event["object"]
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
        raise click.ClickException(f"The watch of {path} ended, so the figures would be wrong")


def keda_options(command: F) -> F:
    for name, what in (("crds", "folder of CRDs"), ("adapter", "metrics adapter"), ("operator", "operator")):
        path = click.Path(exists=True, path_type=Path)
        option = click.option(
            f"--keda-{name}", type=path, envvar=f"KEDA_{name.upper()}", help=f"KEDA's {what}."
        )
        command = option(command)
    return command


def keda_from(keda_operator: Path | None, keda_adapter: Path | None, keda_crds: Path | None) -> Keda:
    if not (keda_operator and keda_adapter and keda_crds):
        raise click.UsageError("KEDA's sides need --keda-operator, --keda-adapter and --keda-crds.")
    return Keda(keda_operator, keda_adapter, keda_crds)


def users_cluster() -> bool:
    return "STREAMHERD_CONTEXT" in os.environ


@contextlib.contextmanager
def on_users_cluster() -> Iterator[Stage]:
    """The cluster that STREAMHERD_CONTEXT names, which has KEDA. Streamherd is installed from the chart."""
    with running(choose(NAMESPACE)) as cluster:
        cluster.create_namespace(NAMESPACE)
        workloads.start_redis(cluster, NAMESPACE)
        host = cluster.get("service", "redis", namespace=NAMESPACE)["spec"]["clusterIP"]
        with cluster.forward(NAMESPACE, "redis", 6379) as port:
            yield Stage(cluster, f"{host}:6379", f"redis://127.0.0.1:{port}")


@contextlib.contextmanager
def on_local_cluster(
    *,
    nodes: int,
    streamherd: bool,
    keda: Keda | None,
    keda_flags: Sequence[str] = (),
    controller_flags: Sequence[str] = (),
) -> Iterator[Stage]:
    """A new cluster, with the autoscalers as plain processes beside its control plane."""
    if obstacle := LocalCluster.obstacle():
        raise click.ClickException(f"No local cluster can run here: {obstacle}.")
    cluster = LocalCluster(NAMESPACE, nodes, controller_arguments=controller_flags)
    kubeconfig = cluster.directory / "super-admin.conf"
    try:
        cluster.up()
        cluster.create_namespace(NAMESPACE)
        if nodes:
            cluster.load_images(EXAMPLES)
        if streamherd:
            cluster.kubectl("apply", "--filename", ROOT / "crds")
            cluster.wait_for_crd()
            command = [Path(sys.executable).with_name("streamherd"), "operator", "--kubeconfig", kubeconfig]
            cluster.daemons.start(OPERATOR, *cluster.launcher, *command, "--lease-namespace", NAMESPACE)
            cluster.kubectl(
                "wait", "--for=create", "lease/streamherd", "--namespace", NAMESPACE, "--timeout=2m"
            )
        if keda:
            keda.start(cluster, kubeconfig, keda_flags)
        with cluster.redis_server() as redis:
            yield Stage(cluster, f"{redis.host}:{redis.port}", f"unix://{redis.socket}")
    finally:
        cluster.down()
