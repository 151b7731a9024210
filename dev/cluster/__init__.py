"""Named Kubernetes clusters for tests, benchmarks and the demo."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from dev.cluster.base import Cluster
from dev.cluster.kind import KindCluster
from dev.cluster.local import LocalCluster
from dev.cluster.named import NamedCluster
from dev.images import EXAMPLES, Image
from dev.shell import Unsupported

__all__ = ["Cluster", "KindCluster", "LocalCluster", "NamedCluster", "choose", "running"]

C = TypeVar("C", bound=Cluster)


def choose(name: str, nodes: int = 2) -> Cluster:
    """The cluster that suits this machine, not yet started: the user's, kind, or a local one."""
    if context := os.environ.get("STREAMHERD_CONTEXT"):
        return NamedCluster(name, context, os.environ.get("STREAMHERD_REGISTRY"))
    if not (no_kind := KindCluster.obstacle()):
        return KindCluster(name, nodes)
    if not (no_local := LocalCluster.obstacle()):
        return LocalCluster(name, nodes)
    raise Unsupported(
        f"This machine cannot run pods, as the demo and end-to-end tests do: {no_kind}, and {no_local}."
    )


@contextlib.contextmanager
def running(
    cluster: C, *, images: Sequence[Image] = (EXAMPLES,), values: Mapping[str, object] | None = None
) -> Iterator[C]:
    """Start a cluster with these images and the chart, and remove it afterwards."""
    try:
        cluster.up()
        cluster.install(values)
        cluster.load_images(*images)
        yield cluster
    finally:
        cluster.down()
