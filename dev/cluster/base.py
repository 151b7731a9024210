"""What every cluster offers, however it was made."""

import contextlib
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dev import tools
from dev.images import OPERATOR, Image
from dev.shell import ROOT, DevError, run, succeeds, wait_for

Manifest = dict[str, Any]

CHART = ROOT / "charts/streamherd"
# Not the namespace that the manual suggests, so that a real installation is never taken for ours.
OPERATOR_NAMESPACE = "streamherd-dev"


class Cluster:
    """Every command names the kubeconfig, so the user's current context is never read or changed."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,29}", name):
            raise DevError(f"A cluster's name is up to 30 lower-case letters, digits and dashes: {name!r}")
        self.name = name
        self.directory = tools.CACHE / "clusters" / name
        self.kubeconfig = self.directory / "kubeconfig"
        self.label = f"streamherd.dev/made-by={name}"
        self._references = self.directory / "images.json"

    def up(self) -> None:
        raise NotImplementedError

    def down(self) -> None:
        raise NotImplementedError

    def load(self, image: Image) -> str:
        """Bring an image within the nodes' reach, and return the name by which pods ask for it."""
        raise NotImplementedError

    def ctr(self, node: str) -> list[object]:
        """The command that speaks to a node's containerd."""
        raise DevError(f"The nodes of the cluster {self.name} are out of our reach")

    def load_images(self, *images: Image) -> None:
        self._references.write_text(json.dumps(self.images | {i.name: self.load(i) for i in images}))

    @property
    def images(self) -> dict[str, str]:
        """The name by which pods ask for each loaded image."""
        return dict(json.loads(self._references.read_text())) if self._references.exists() else {}

    def install(
        self,
        values: Mapping[str, object] | None = None,
        *,
        namespace: str = OPERATOR_NAMESPACE,
        chart: Path = CHART,
        image: Image = OPERATOR,
    ) -> None:
        """Build the operator, and install or upgrade the chart. Changed source rolls its pods."""
        self.load_images(image)
        repository, _, tag = self.images[image.name].rpartition(":")
        self.create_namespace(namespace)
        with image.context() as (_, digest):
            ours = [f"image.repository={repository}", f"image.tag={tag}", f"podAnnotations.source={digest}"]
        try:
            self.helm(
                *("upgrade", "--install", namespace, chart, "--namespace", namespace, "--values", "-"),
                *("--set-string", ",".join(ours), "--wait", "--timeout", "3m"),
                stdin=json.dumps(values or {}),
            )
        except DevError as error:
            raise DevError(f"{error}\n{self.operator_log(namespace)}") from None
        self.wait_for_crd()

    def uninstall(self, namespace: str = OPERATOR_NAMESPACE) -> None:
        self.helm("uninstall", namespace, "--namespace", namespace, "--ignore-not-found", "--wait")

    def operator_log(self, namespace: str = OPERATOR_NAMESPACE, *, lines: int = 100) -> str:
        selector = "--selector=app.kubernetes.io/name=streamherd"
        return self.kubectl(
            "logs", "-n", namespace, selector, f"--tail={lines}", "--prefix", "--ignore-errors"
        )

    def create_namespace(self, name: str, *, pod_security: str = "restricted") -> None:
        key, value = self.label.split("=")
        found = self.get("namespace", name)
        if found and found["metadata"]["labels"].get(key) != value:
            raise DevError(f"The namespace {name} exists and is not ours")
        labels = {key: value, "pod-security.kubernetes.io/enforce": pod_security}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})

    def kubectl(self, *arguments: object, stdin: str | None = None) -> str:
        return run(*self._kubectl(), *arguments, stdin=stdin)

    def helm(self, *arguments: object, stdin: str | None = None) -> str:
        return run(tools.program("helm"), "--kubeconfig", self.kubeconfig, *arguments, stdin=stdin)

    def apply(self, *manifests: Manifest, namespace: str = "default") -> None:
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        self.kubectl("apply", "--namespace", namespace, "--filename", "-", stdin=items)

    def get(self, *arguments: object, namespace: str = "default") -> Manifest:
        """`kubectl get` as a dictionary, which is empty when nothing is found."""
        found = self.kubectl("get", *arguments, "--namespace", namespace, "--ignore-not-found", "-o", "json")
        manifest: Manifest = json.loads(found or "{}")
        return manifest

    def wait_for_crd(self) -> None:
        wait_for(
            lambda: succeeds(*self._kubectl(), "get", "scg"), "the StreamConsumerGroup kind to be served"
        )

    def signal(self, namespace: str, pod: str, signal: str = "KILL", *, container: str | None = None) -> None:
        """Signal a container's processes from outside: KILL crashes it, STOP freezes it, CONT thaws it."""
        found = self.get("pod", pod, namespace=namespace)
        statuses = found.get("status", {}).get("containerStatuses", [])
        running = [s for s in statuses if "running" in s["state"] and container in (None, s["name"])]
        if not running:
            raise DevError(f"The pod {namespace}/{pod} has no running container to signal")
        task = running[0]["containerID"].removeprefix("containerd://")
        run(*self.ctr(found["spec"]["nodeName"]), "tasks", "kill", "--all", "--signal", f"SIG{signal}", task)

    @contextlib.contextmanager
    def forward(self, namespace: str, service: str, port: int) -> Iterator[int]:
        """Yield a port on 127.0.0.1 that leads to a Service."""
        command = [*self._kubectl(), "port-forward", "-n", namespace, f"service/{service}", f":{port}"]
        # A file and not a pipe, since kubectl prints a line for each connection and would block.
        with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stdout=log) as process:
            try:
                announced = wait_for(
                    lambda: re.search(r"127\.0\.0\.1:(\d+) ", Path(log.name).read_text()),
                    f"a forward to {namespace}/{service}",
                )
                yield int(announced[1])
            finally:
                process.kill()

    def _kubectl(self) -> list[str]:
        cache = self.directory / "discovery"
        return [str(tools.program("kubectl")), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}"]
