"""Build images without Docker or a registry, and hand them to containerd."""

import hashlib
import io
import json
import shutil
import ssl
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from dev import tools
from dev.images import Image
from dev.shell import DevError, run, succeeds

_HOME = tools.CACHE / "images"
# Built images, in one OCI layout in which each layer is stored once.
_LAYOUT = _HOME / "layout"
_TAG = "org.opencontainers.image.ref.name"
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
PAUSE = "localhost/pause:dev"

Descriptor = dict[str, Any]


def build(image: Image) -> Descriptor:
    """Build an image, unless its inputs are unchanged."""
    with image.context() as (context, digest), tools.lock("images"):
        if built := _find(digest):
            return built
        if not image.dockerfile:
            return _store(_stand_in(image.stand_in), digest)
        base = image.chosen_base or _stand_in(image.stand_in)
        print(f"Building {image.name}", file=sys.stderr)
        tag = f"localhost/{image.name}"
        run(
            *_buildah("build", "--layers", "--isolation", "chroot", "--tag", tag),
            *("--build-arg", f"{image.base_argument}={base}", "--file", context / image.dockerfile, context),
        )
        return _store(tag, digest)


def pause() -> Descriptor:
    """The image that holds a pod's namespaces open."""
    with tools.lock("images"):
        if built := _find("pause"):
            return built
        container = run(*_buildah("from", "scratch")).strip()
        run(*_buildah("copy", container, shutil.which("catatonit"), "/pause"))
        run(*_buildah("config", "--entrypoint", '["/pause", "-P"]', container))
        run(*_buildah("commit", "--rm", container, PAUSE))
        return _store(PAUSE, "pause")


def send(built: Descriptor, name: str, ctr: list[object]) -> None:
    """Import an image into a containerd, sending only the layers that it lacks."""
    present = set(run(*ctr, "content", "list", "--quiet").split())
    manifest = json.loads((_LAYOUT / _blob(built)).read_text())
    layers = [layer for layer in manifest["layers"] if layer["digest"] not in present]
    index = {"schemaVersion": 2, "manifests": [built | {"annotations": {"io.containerd.image.name": name}}]}
    command = [str(word) for word in (*ctr, "images", "import", "-")]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process,
        tarfile.open(fileobj=process.stdin, mode="w|", bufsize=1 << 20) as archive,
    ):
        text = json.dumps(index).encode()
        member = tarfile.TarInfo("index.json")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
        for path in ("oci-layout", *map(_blob, (built, manifest["config"], *layers))):
            archive.add(_LAYOUT / path, path)
    if process.returncode:
        raise DevError(f"containerd refused the image {name}")


def _buildah(*arguments: object) -> list[object]:
    # A store of our own, so that the user's images stay as they are.
    return ["buildah", "--root", _HOME / "store", "--runroot", _HOME / "run", *arguments]


def _blob(descriptor: Descriptor) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _find(tag: str) -> Descriptor | None:
    index = _LAYOUT / "index.json"
    manifests = json.loads(index.read_text())["manifests"] if index.exists() else []
    return next((found for found in manifests if found.get("annotations", {}).get(_TAG) == tag), None)


def _store(name: str, tag: str) -> Descriptor:
    run(*_buildah("push", name, f"oci:{_LAYOUT}:{tag}"))
    stored = _find(tag)
    assert stored
    return stored


def _stand_in(packages: tuple[str, ...]) -> str:
    """Minimal Debian with conda-forge's build of a program in /usr/local, as in official images."""
    name = f"localhost/stand-in:{hashlib.sha256(repr(packages).encode()).hexdigest()[:12]}"
    if not succeeds(*_buildah("inspect", "--type", "image", name)):
        container, root = _mount(_debian())
        print(f"Making a base image with {', '.join(packages)}", file=sys.stderr)
        prefix = root / "usr/local"
        tools.install(packages, prefix, runs_at=Path("/usr/local"))
        for pattern in ("include", "conda-meta", "share/doc", "share/man", "share/terminfo", "lib/*.a"):
            for path in prefix.glob(pattern):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        run(*_buildah("commit", "--rm", container, name))
    return name


def _debian() -> str:
    name = "localhost/debian:bookworm"
    if not succeeds(*_buildah("inspect", "--type", "image", name)):
        print("Making a minimal Debian image", file=sys.stderr)
        tools.system_packages({"mmdebstrap": "mmdebstrap"})
        container, root = _mount("scratch")
        unwanted = [
            f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "info", "locale", "man")
        ]
        run("mmdebstrap", "--variant=essential", "--skip=check/empty", *unwanted, "bookworm", root)
        shutil.rmtree(root / "usr/local", ignore_errors=True)
        # This machine's certificate authorities, so that a build reaches whatever mirror the machine does.
        bundle = root / _CA_BUNDLE.lstrip("/")
        bundle.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ssl.get_default_verify_paths().cafile or _CA_BUNDLE, bundle)
        settings = [
            f"--env={key}={_CA_BUNDLE}" for key in ("PIP_CERT", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
        ]
        run(*_buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", *settings, container))
        run(*_buildah("commit", "--rm", container, name))
    return name


def _mount(base: str) -> tuple[str, Path]:
    container = run(*_buildah("from", "--pull-never", base)).strip()
    return container, Path(run(*_buildah("mount", container)).strip())
