"""A kind cluster, for machines on which Docker runs."""

import json
import shutil

from dev import tools
from dev.cluster.base import Cluster
from dev.images import Image, build_with_docker
from dev.shell import run, succeeds


class KindCluster(Cluster):
    def __init__(self, name: str, nodes: int = 2) -> None:
        super().__init__(name)
        self._nodes = nodes

    @staticmethod
    def obstacle() -> str | None:
        return None if succeeds("docker", "info") else "no Docker engine answers"

    def up(self) -> None:
        self.down()
        self.directory.mkdir(parents=True, mode=0o700)
        nodes = [{"role": "control-plane"}] + [{"role": "worker"}] * self._nodes
        config = json.dumps({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": nodes})
        self._kind("create", "cluster", "--kubeconfig", self.kubeconfig, "--config", "-", stdin=config)
        self.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=5m")

    def down(self) -> None:
        # Only one that we made: the user may have a kind cluster of the same name.
        if self.directory.exists():
            self._kind("delete", "cluster", "--kubeconfig", self.kubeconfig)
            shutil.rmtree(self.directory)

    def load(self, image: Image) -> str:
        if image.dockerfile:
            build_with_docker(image, image.name)
            self._kind("load", "docker-image", image.name)
        return image.name

    def ctr(self, node: str) -> list[object]:
        return ["docker", "exec", node, "ctr", "--namespace", "k8s.io"]

    def _kind(self, *arguments: object, stdin: str | None = None) -> None:
        run(tools.program("kind"), *arguments, "--name", f"streamherd-{self.name}", stdin=stdin)
