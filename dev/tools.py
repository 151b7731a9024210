"""Programs from conda-forge, each installed on first use into a cache folder.

python -m dev.tools kubectl helm      print their paths
"""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from dev.shell import Unsupported, run, succeeds

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("STREAMHERD_CACHE") or _USER_CACHE / "streamherd").resolve()

KUBERNETES_VERSION = "1.34.3"

# Package: (default version, the programs that it brings).
PACKAGES = {
    "actionlint": ("1.7.12", ["actionlint"]),
    "cni-plugins": ("1.3.0", []),
    "coredns": ("1.8.4", ["coredns"]),
    "etcd": ("3.4.16", ["etcd"]),
    "kubernetes-client": (KUBERNETES_VERSION, ["kubectl"]),
    "kubernetes-helm": ("4.2.0", ["helm"]),
    "kubernetes-kind": ("0.31.0", ["kind"]),
    "kubernetes-server": (
        KUBERNETES_VERSION,
        ["kubeadm", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"],
    ),
    "redis-server": ("8.8.0", ["redis-server", "redis-cli", "redis-benchmark"]),
    "runc": ("1.4.1", ["runc"]),
    "valkey-server": ("9.1.0", ["valkey-server"]),
}
_PACKAGE_OF = {name: package for package, (_, names) in PACKAGES.items() for name in names}


def lock(name: str) -> FileLock:
    """A lock that holds across all processes that share the cache."""
    return FileLock(CACHE / "locks" / name)


def program(name: str, version: str | None = None) -> Path:
    """The path of a program. `version` may be partial: "7.0" is the newest 7.0.x."""
    return package(_PACKAGE_OF[name], version) / "bin" / name


def package(name: str, version: str | None = None) -> Path:
    """The folder in which a conda-forge package is installed, with its dependencies."""
    version = version or PACKAGES[name][0]
    prefix = CACHE / "tools" / f"{name}-{version}"
    complete = prefix / ".complete"
    with lock(prefix.name):
        if not complete.exists():
            print(f"Fetching {name} {version} from conda-forge", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            install([f"{name}={version}"], prefix, runs_at=prefix)
            complete.touch()
    return prefix


def install(specs: Sequence[str], prefix: Path, *, runs_at: Path) -> None:
    """Install packages into `prefix`, set up to run from `runs_at`."""
    # In a process of its own, as callers may be inside an event loop.
    run(sys.executable, "-m", "dev.tools", "--install", prefix, runs_at, *specs)


def system_packages(programs: dict[str, str]) -> None:
    """Install, with apt, the package of each program that conda-forge lacks and this machine does too."""
    with lock("apt"):
        missing = sorted({name for command, name in programs.items() if not shutil.which(command)})
        if not missing:
            return
        if not shutil.which("apt-get") or os.geteuid():
            raise Unsupported(
                f"Install these with your package manager, then try again: {', '.join(missing)}"
            )
        print(f"Installing with apt: {', '.join(missing)}", file=sys.stderr)
        # An unrelated source may be broken; if ours is, the next command says so.
        succeeds("apt-get", "update")
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get", "install", "--yes", "--no-install-recommends", *missing, env=environment)


async def _install(prefix: str, runs_at: str, *specs: str) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "conda" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=CACHE / "conda" / "packages",
        alternative_target_prefix=runs_at,
        show_progress=False,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--install"]:
        asyncio.run(_install(*sys.argv[2:]))
        # rattler's own threads may call into Python while it shuts down, which crashes it.
        os._exit(0)
    for wanted in sys.argv[1:]:
        print(program(wanted))
