"""The images that a development cluster runs, and building them with Docker."""

import contextlib
import dataclasses
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dev.shell import ROOT, run

_PACKAGE = ("pyproject.toml", "README.md", "LICENSE", "operator", "requirements/build.txt")


@dataclasses.dataclass(frozen=True)
class Image:
    name: str
    # What stands in for its base where images cannot be pulled: these conda-forge packages, on Debian.
    stand_in: tuple[str, ...]
    # None for an image that is used as published.
    dockerfile: str | None = None
    inputs: tuple[str, ...] = ()
    # The Dockerfile's argument for its base, and the environment variable that sets it.
    base_argument: str = "BASE_IMAGE"
    root: Path = dataclasses.field(default=ROOT, repr=False)

    def built_from(self, root: Path, tag: str) -> "Image":
        """The same image of another source tree, such as an earlier release's."""
        return dataclasses.replace(self, name=f"{self.name.rpartition(':')[0]}:{tag}", root=root)

    @property
    def chosen_base(self) -> str | None:
        return os.environ.get(self.base_argument) or None

    @contextlib.contextmanager
    def context(self) -> Iterator[tuple[Path, str]]:
        """A copy of the files that it is built from, safe from edits during the build, and their digest."""
        digest = hashlib.sha256(repr((self, self.chosen_base)).encode())
        with tempfile.TemporaryDirectory(prefix="image-") as directory:
            for file in self._files():
                copy = Path(directory, file.relative_to(self.root))
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
                copy.chmod(0o644)
                digest.update(bytes(file.relative_to(self.root)) + hashlib.sha256(copy.read_bytes()).digest())
            yield Path(directory), digest.hexdigest()[:16]

    def _files(self) -> list[Path]:
        found = [
            path for pattern in (self.dockerfile, *self.inputs) if pattern for path in self.root.glob(pattern)
        ]
        files = [file for path in found for file in (path, *path.rglob("*")) if file.is_file()]
        return sorted(file for file in files if "__pycache__" not in file.parts)


_PYTHON = ("python=3.12", "pip")
OPERATOR = Image("streamherd:dev", _PYTHON, "Dockerfile", (*_PACKAGE, "requirements/operator.txt"))
EXAMPLES = Image(
    "streamherd-examples:dev",
    _PYTHON,
    "examples/Dockerfile",
    (*_PACKAGE, "requirements/examples.txt", "examples/*/*.py"),
)
NODE = Image(
    "streamherd-example-node:dev",
    ("nodejs=22",),
    "examples/node/Dockerfile",
    ("examples/node/package*.json", "examples/node/worker.mjs"),
    "NODE_IMAGE",
)
REDIS = Image("redis:8", ("redis-server=8.8.0",))


def build_with_docker(image: Image, tag: str) -> None:
    base = ["--build-arg", f"{image.base_argument}={image.chosen_base}"] if image.chosen_base else []
    run("docker", "build", "--file", image.root / str(image.dockerfile), "--tag", tag, *base, image.root)
