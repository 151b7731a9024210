"""What the drills take place on: an operator for each side, and a namespace and a Redis for each trial."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.drills.drills import Drill
from dev import releases, workloads
from dev.cluster import LocalCluster
from dev.cluster.base import Manifest
from dev.images import EXAMPLES, OPERATOR
from dev.redis_server import RedisServer
from dev.shell import ROOT
from streamherd.api.names import API_VERSION, KIND

SOURCE, RELEASE = SIDES = ("source", "0.1.0")
NAME = "drill"
"""Of the resource, the stream and the group."""
_WORKERS = Path(__file__).parent / "workers"
_COMMANDS = {"library": ["streamherd", "worker", "with_library:app"], "plain": ["python", "plain.py"]}


def namespace_of(side: str, part: str) -> str:
    return f"drills-{side.replace('.', '-')}-{part}"


@dataclass(frozen=True)
class Place:
    """Where one side does one drill."""

    cluster: LocalCluster
    side: str
    drill: Drill
    redis: RedisServer

    @property
    def namespace(self) -> str:
        return namespace_of(self.side, self.drill.name)


@contextlib.contextmanager
def open_stage(sides: Sequence[str], drills: Sequence[Drill]) -> Iterator[list[Place]]:
    cluster, places = LocalCluster("drills"), []
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.down)
        cluster.up()
        # A cluster has one CRD, and a release ignores the fields that it does not know.
        cluster.kubectl("apply", "--filename", ROOT / "crds")
        for side in sides:
            own = [Place(cluster, side, each, stack.enter_context(cluster.redis_server())) for each in drills]
            image = _install(cluster, side, [place.namespace for place in own])
            for place in own:
                cluster.apply(_resource(place, image), namespace=place.namespace)
            places += own
        yield places


def _install(cluster: LocalCluster, side: str, namespaces: list[str]) -> str:
    """Install the side's operator for these namespaces, and return its workers' image."""
    for namespace in namespaces:
        cluster.create_namespace(namespace)
    with tempfile.TemporaryDirectory() as directory:
        root, operator, workers = ROOT, OPERATOR, EXAMPLES
        if side != SOURCE:
            root = releases.unpack(side, Path(directory))
            operator, workers = operator.built_from(root, side), workers.built_from(root, side)
        cluster.install(
            {"crds": {"enabled": False}, "watch": {"namespaces": namespaces}},
            namespace=namespace_of(side, "operator"),
            chart=root / "charts/streamherd",
            image=operator,
        )
        cluster.load_images(workers)
    return cluster.images[workers.name]


def _resource(place: Place, image: str) -> Manifest:
    drill, files = place.drill, sorted(_WORKERS.glob("*.py"))
    template = workloads.template_with_code(place.cluster, place.namespace, _COMMANDS[drill.worker], *files)
    variables = [
        {"name": "WORK_SECONDS", "value": str(drill.work)},
        {"name": "CONCURRENCY", "value": str(drill.concurrency)},
        {"name": "THROTTLING_EXCEPTION", "value": "RetryAfter" if place.side == "0.1.0" else "Throttled"},
        {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
    ]
    template["spec"]["containers"][0].update(image=image, env=variables)
    size = {"autoscaling": {"maxReplicas": drill.pods}} if drill.autoscaling else {"replicas": drill.pods}
    spec = {
        "redis": {"url": place.redis.url},
        "streams": [{"name": NAME}],
        "group": NAME,
        "template": template,
    }
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": NAME}, "spec": spec | size}
