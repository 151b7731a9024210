"""The built wheel, installed outside the checkout."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dev.shell import ROOT, free_port, run, succeeds

UV = Path(sys.executable).with_name("uv")
WORKER = (ROOT / "examples/library/library_worker.py").read_text()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory)
    [built] = directory.iterdir()
    return built


def install(wheel, extra, directory):
    """A new environment that has the wheel and what it asks for, and nothing else."""
    run(UV, "venv", "--python", sys.executable, directory / "venv")
    pins = ["--constraint", ROOT / "requirements/operator.txt"]
    run(UV, "pip", "install", "--python", directory / "venv", *pins, f"{wheel}{extra}")
    return directory / "venv/bin"


def test_the_wheel_holds_every_source_file(wheel):
    source = ROOT / "operator"
    files = {str(file.relative_to(source)) for file in source.rglob("*.*") if file.suffix != ".pyc"}
    assert "streamherd/streams/lua/lib/prelude.lua" in files
    assert files <= set(zipfile.ZipFile(wheel).namelist())


async def test_without_the_extra_a_worker_runs_and_the_operator_says_what_it_lacks(
    wheel, tmp_path, redis, redis_url, eventually
):
    commands = install(wheel, "", tmp_path)
    assert not succeeds(commands / "python", "-c", "import kopf")
    assert "Usage" in run(commands / "kubectl-scg", "--help")
    refusal = subprocess.run([commands / "streamherd", "operator"], capture_output=True, text=True)  # noqa: ASYNC221
    assert refusal.returncode != 0
    [line] = refusal.stderr.splitlines()
    assert "[operator]" in line

    (tmp_path / "orders.py").write_text(WORKER)
    await redis.xgroup_create("orders", "g", mkstream=True)
    await redis.xadd("orders", {"id": "good"})
    await redis.xadd("orders", {"id": "bad", "work_ms": "not a number"})
    environment = {"REDIS_URL": redis_url, "STREAM_NAME": "orders", "CONSUMER_GROUP": "g"}
    command = [commands / "streamherd", "worker", "orders:app"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as worker:  # noqa: ASYNC220
        try:
            await eventually(lambda: redis.hget("orders:done:g", "good"))
            # Only the Lua files can do this.
            await eventually(lambda: redis.xlen("streamherd:{orders}:g:dead-letters"))
        finally:
            worker.kill()


async def test_with_the_extra_the_operator_runs(wheel, tmp_path, control_plane, redis, redis_url, eventually):
    commands = install(wheel, "[operator]", tmp_path)
    control_plane.create_namespace("wheel")
    spec = {
        "redis": {"url": redis_url},
        "streams": [{"name": "orders"}],
        "group": "g",
        "replicas": 0,
        "template": {"spec": {"containers": [{"name": "worker", "image": "worker"}]}},
    }
    resource = {"apiVersion": "streamherd.dev/v1alpha1", "kind": "StreamConsumerGroup", "spec": spec}
    control_plane.apply(resource | {"metadata": {"name": "orders"}}, namespace="wheel")
    flags = [f"--kubeconfig={control_plane.kubeconfig}", f"--port={free_port()}"]
    command = [commands / "streamherd", "operator", "--namespace=wheel", "--lease-namespace=wheel", *flags]
    with subprocess.Popen(command, cwd=tmp_path, env={}) as operator:  # noqa: ASYNC220
        try:
            await eventually(
                lambda: control_plane.get("statefulset", "orders", namespace="wheel"),
                timeout=90,
                interval=0.5,
            )
            assert [group["name"] for group in await redis.xinfo_groups("orders")] == [b"g"]
        finally:
            operator.kill()


@pytest.mark.parametrize("file", ["operator", "dev"])
def test_the_pinned_requirements_meet_the_declared_ones(file):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / f"requirements/{file}.txt").read_text().splitlines()
    pinned = {pin.name: str(pin.specifier).removeprefix("==") for pin in map(Requirement, lines)}
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["operator"]):
        version = pinned.get(canonicalize_name(wanted.name))
        assert version is not None, f"{wanted} is not pinned: run `make pins`"
        assert version in wanted.specifier, f"{wanted} is pinned at {version}: run `make pins`"
