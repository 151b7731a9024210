import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from redis import Redis as SyncRedis
from redis.asyncio import Redis

from dev import shell
from dev.cluster.control_plane import ControlPlane
from dev.redis_server import RedisServer


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """What this machine cannot do is skipped by name, except in CI, where it fails."""
    try:
        return (yield)
    except shell.Unsupported as error:
        if os.environ.get("STREAMHERD_REQUIRE_ALL"):
            raise
        pytest.skip(str(error))


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """The URL of a real, empty Redis."""
    with SyncRedis.from_url(redis_server.url, protocol=2) as client:
        client.flushall()
    return redis_server.url


@pytest.fixture
async def redis(redis_url):
    """An async client of that Redis, in bytes mode."""
    async with Redis.from_url(redis_url, protocol=2) as client:
        yield client


@pytest.fixture(scope="session")
def control_plane():
    """A real API server and controller manager, with the CRD applied. Pods are made but never run."""
    if sys.platform != "linux":
        raise shell.Unsupported("The Kubernetes API server runs on Linux only.")
    # The launcher ends the servers with this process, even if it is killed.
    cluster = ControlPlane(f"test-{os.getpid()}", launcher=["setpriv", "--pdeathsig", "KILL"])
    try:
        cluster.up()
        cluster.kubectl("apply", "--filename", shell.ROOT / "crds")
        cluster.wait_for_crd()
        yield cluster
    finally:
        cluster.down()


@pytest.fixture(scope="session")
def api_server(control_plane):
    """The path of that control plane's kubeconfig."""
    return control_plane.kubeconfig


@pytest.fixture(scope="session")
def eventually():
    return shell.eventually


@pytest.fixture(scope="session")
def plugin():
    """`await plugin("status", "jobs", exits=3)` runs kubectl-scg. Other keywords are its variables."""

    async def run(*words, exits=0, stdin="", **variables):
        command = [Path(sys.executable).with_name("kubectl-scg"), *map(str, words)]
        environment = os.environ | {"KUBECONFIG": os.devnull} | {k: str(v) for k, v in variables.items()}
        done = await asyncio.to_thread(
            subprocess.run, command, input=stdin, env=environment, capture_output=True, text=True, timeout=120
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == exits, done.stdout + done.stderr
        return done

    return run
