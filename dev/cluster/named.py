"""A cluster of the user's, named by its kubectl context."""

import shutil

from dev import tools
from dev.cluster.base import Cluster
from dev.images import Image, build_with_docker
from dev.shell import run


class NamedCluster(Cluster):
    """Images are pushed to `registry`. Without one they must be on the nodes already."""

    def __init__(self, name: str, context: str, registry: str | None) -> None:
        super().__init__(f"{name}-named")
        self._context = context
        self._registry = registry

    def up(self) -> None:
        # A copy that holds this context alone, so that no command can reach another.
        view = ["config", "view", "--flatten", "--minify", "--context", self._context]
        kubeconfig = run(tools.program("kubectl"), *view)
        self.directory.mkdir(parents=True, mode=0o700, exist_ok=True)
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(kubeconfig)

    def down(self) -> None:
        """Remove the namespaces that we made. The cluster stays, and so does the CRD."""
        if self.kubeconfig.exists():
            # The release goes first, since its cluster role would outlive its namespace.
            for namespace in self.kubectl("get", "namespaces", "-l", self.label, "-o", "name").split():
                self.uninstall(namespace.removeprefix("namespace/"))
            self.kubectl("delete", "namespaces", "--selector", self.label)
        shutil.rmtree(self.directory, ignore_errors=True)

    def load(self, image: Image) -> str:
        if not image.dockerfile or not self._registry:
            return image.name
        # Tagged by content, or a node would keep the image of an earlier run.
        with image.context() as (_, digest):
            reference = f"{self._registry.rstrip('/')}/{image.name}-{digest}"
        build_with_docker(image, reference)
        run("docker", "push", reference)
        return reference
