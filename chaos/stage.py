"""What a run takes place on: an operator installation, three groups, a Redis Cluster and the ledger."""

import contextlib
import json
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chaos.plan import GROUPS, Profile
from dev import workloads
from dev.cluster import LocalCluster
from dev.cluster.base import Manifest
from dev.images import EXAMPLES, Image
from dev.redis_server import RedisServer
from dev.redis_topologies import ShardedCluster
from dev.shell import ROOT
from streamherd.api.names import API_VERSION, KIND
from streamherd.kube.client import KubeClient
from streamherd.kube.paths import LEASES

_WORKERS = Path(__file__).parent / "workers"
_COMMANDS = {
    "library": ["streamherd", "worker", "with_library:app"],
    "claiming": ["python", "by_hand.py", "claiming"],
    "plain": ["python", "by_hand.py", "plain"],
}
_REDIS = (
    *("--appendonly", "yes", "--cluster-node-timeout", 3000),
    *("--cluster-replica-validity-factor", 0, "--cluster-require-full-coverage", "no"),
    # Or a replica might leave for another shard, and this one be left without at its next failover.
    *("--cluster-allow-replica-migration", "no"),
)


class ChaosCluster(LocalCluster):
    """Its kubelets restart a container within seconds. The usual back-off, which grows to five minutes, would
    leave no worker to kill."""

    def _node_files(self, number: int, directory: Path) -> dict[str, str]:
        files = super()._node_files(number, directory)
        quick = {
            "featureGates": {"KubeletCrashLoopBackOffMax": True},
            "crashLoopBackOff": {"maxContainerRestartPeriod": "2s"},
        }
        return files | {"kubelet.json": json.dumps(json.loads(files["kubelet.json"]) | quick)}


@dataclass(frozen=True)
class Stage:
    cluster: LocalCluster
    api: KubeClient
    namespace: str
    redis: ShardedCluster
    ledger: RedisServer

    @property
    def operator_namespace(self) -> str:
        return f"{self.namespace}-operator"

    async def lease(self) -> dict[str, Any]:
        """The spec of the operator's Lease."""
        found = await self.api.get(LEASES.path(self.operator_namespace, self.operator_namespace), timeout=2)
        return dict((found or {}).get("spec", {}))


def stream_of(group: str) -> bytes:
    return f"stream:{group}".encode()


@contextlib.asynccontextmanager
async def open_stage(cluster: LocalCluster, profile: Profile, operator: Image) -> AsyncIterator[Stage]:
    """Each run has namespaces and a namespaced operator of its own, so a soak can share its cluster."""
    namespace = f"streamherd-chaos-{os.urandom(2).hex()}"
    async with contextlib.AsyncExitStack() as stack:
        api = await KubeClient.connect(cluster.kubeconfig)
        stack.push_async_callback(api.close)
        redis = stack.enter_context(ShardedCluster(*_REDIS, replicas=True, make=cluster.redis_server))
        stage = Stage(cluster, api, namespace, redis, stack.enter_context(cluster.redis_server()))
        cluster.kubectl("apply", "--filename", ROOT / "crds")
        cluster.create_namespace(namespace)
        stack.callback(
            cluster.kubectl, "delete", "namespace", namespace, stage.operator_namespace, "--wait=false"
        )
        # Only node2 is ever cut off.
        placement = {"nodeSelector": {"kubernetes.io/hostname": "node1"}} if profile.soak else {}
        values = {"crds": {"enabled": False}, "watch": {"namespaces": [namespace]}, **placement}
        cluster.install(
            values | {"replicas": 1 if profile.soak else 2},
            namespace=stage.operator_namespace,
            image=operator,
        )
        cluster.load_images(EXAMPLES)
        cluster.apply(*(_resource(stage, profile, group, placement) for group in GROUPS), namespace=namespace)
        cluster.kubectl("wait", "scg", "--all", "--for=condition=Ready", "--timeout=3m", "-n", namespace)
        yield stage


def _resource(stage: Stage, profile: Profile, group: str, placement: Manifest) -> Manifest:
    files = sorted(_WORKERS.glob("*.py"))
    template = workloads.template_with_code(stage.cluster, stage.namespace, _COMMANDS[group], *files)
    template["spec"].update(placement, terminationGracePeriodSeconds=8)
    variables = [
        {"name": "LEDGER_URL", "value": stage.ledger.url},
        {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
    ]
    template["spec"]["containers"][0].update(env=variables, resources={"limits": {"memory": "160Mi"}})
    spec = {
        "redis": {"url": stage.redis.servers[0].url, "cluster": True},
        "streams": [{"name": stream_of(group).decode()}],
        "group": group,
        "template": template,
        "replicas": profile.workers,
        # The defaults, with their minutes made seconds.
        "recovery": {"requeueAfter": "5s", "ackTimeout": "20s", "unknownConsumerTimeout": "10s"},
        "retry": {"backoff": {"initial": "500ms", "factor": 2, "max": "5s"}},
    }
    if group == "library" and not profile.soak:
        spec["autoscaling"] = {"minReplicas": profile.workers, "maxReplicas": 7, "scaleDownDelay": "5s"}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": group}, "spec": spec}
