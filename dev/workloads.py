"""The examples as manifests for a development cluster, and other workers made from them."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from dev.cluster.base import Cluster, Manifest
from dev.images import REDIS
from dev.shell import ROOT


def manifests(cluster: Cluster, path: str) -> list[Manifest]:
    """The documents of a file under examples/, naming the images as this cluster has them."""
    text = (ROOT / "examples" / path).read_text()
    for name, reference in cluster.images.items():
        text = text.replace(f"image: {name}\n", f"image: {reference}\n")
    return list(yaml.safe_load_all(text))


def example(cluster: Cluster, name: str) -> Manifest:
    """The first StreamConsumerGroup of an example."""
    return manifests(cluster, f"{name}/group.yaml")[0]


def start_redis(cluster: Cluster, namespace: str) -> None:
    """Run examples/redis.yaml: the Service `redis`, on port 6379."""
    if REDIS.name not in cluster.images:
        cluster.load_images(REDIS)
    cluster.apply(*manifests(cluster, "redis.yaml"), namespace=namespace)
    cluster.kubectl("rollout", "status", "deployment/redis", "--namespace", namespace, "--timeout=3m")


def template_with_code(cluster: Cluster, namespace: str, command: Sequence[str], *files: Path) -> Manifest:
    """A pod template that runs `command` in a folder of these files, with the Python examples' packages."""
    name = f"code-{files[0].stem.replace('_', '-')}"
    data = {file.name: file.read_text() for file in files}
    code = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
    cluster.apply(code, namespace=namespace)
    template: Manifest = example(cluster, "plain")["spec"]["template"]
    template["spec"]["volumes"] = [{"name": "code", "configMap": {"name": name}}]
    template["spec"]["containers"][0].update(
        command=list(command), workingDir="/code", volumeMounts=[{"name": "code", "mountPath": "/code"}]
    )
    return template
