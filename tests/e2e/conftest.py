"""One cluster serves the whole run. Tests run side by side, each in its own namespace with its own Redis.

STREAMHERD_E2E_CLUSTER=explore uses the cluster of `make up`, with the current source, and leaves it up.
"""

import fcntl
import os
import re

import psutil
import pytest

from dev import tools
from dev.cluster import NamedCluster, choose
from dev.images import EXAMPLES, NODE, REDIS
from dev.lab import open_lab

FAILED = pytest.StashKey[bool]()


def pytest_collection_modifyitems(items):
    # Long tests first, so that their waiting overlaps the rest; those that need the cluster alone last.
    def order(item):
        return bool(item.get_closest_marker("disruptive")), not item.get_closest_marker("long")

    items.sort(key=order)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    item.stash[FAILED] = item.stash.get(FAILED, False) or report.failed
    return report


def _remove_clusters_of_killed_runs():
    for directory in (tools.CACHE / "clusters").glob("e2e-*"):
        if (found := re.fullmatch(r"e2e-(\d+)", directory.name)) and not psutil.pid_exists(int(found[1])):
            choose(directory.name).down()


@pytest.fixture(scope="session")
def shared_cluster():
    """The first process of a run starts it, and the last removes it."""
    run = os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()
    kept = os.environ.get("STREAMHERD_E2E_CLUSTER")
    cluster = choose(kept or f"e2e-{run}")
    users = tools.CACHE / "runs" / str(run)
    mine = users / str(os.getpid())
    try:
        with tools.lock(f"e2e-{run}"):
            users.mkdir(parents=True, exist_ok=True)
            first = not any(users.iterdir())
            mine.touch()
            if first:
                if not kept:
                    with tools.lock("e2e"):
                        _remove_clusters_of_killed_runs()
                    cluster.up()
                cluster.install()
                cluster.load_images(EXAMPLES, NODE, REDIS)
        yield cluster
    finally:
        with tools.lock(f"e2e-{run}"):
            mine.unlink()
            if not any(users.iterdir()):
                users.rmdir()
                if not kept:
                    cluster.down()


@pytest.fixture
def cluster(shared_cluster, request):
    """The cluster, with the chart installed. A `disruptive` test has it alone, and leaves it as it was."""
    with (shared_cluster.directory / "in-use").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX if request.node.get_closest_marker("disruptive") else fcntl.LOCK_SH)
        yield shared_cluster


@pytest.fixture
async def lab(cluster, request):
    async with open_lab(cluster, f"streamherd-test-{os.urandom(3).hex()}") as lab:
        yield lab
        if request.node.stash.get(FAILED, False):
            print(lab.kubectl("get", "pods", "--output=wide"), lab.kubectl("describe", "scg"))
            print(lab.kubectl("logs", "--selector=streamherd.dev/group", "--prefix", "--ignore-errors"))
            print(cluster.operator_log())


@pytest.fixture
def crash(lab):
    """`crash(pod)` kills a pod's worker in place."""
    if isinstance(lab.cluster, NamedCluster):
        pytest.skip("killing a process needs access to the node")
    return lambda pod: lab.cluster.signal(lab.namespace, pod, "KILL", container="worker")
