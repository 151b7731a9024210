"""A real operator process, on a real API server and Redis. Pods are made, but no kubelet runs them."""

import base64
import itertools
import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from dev.shell import eventually, free_port
from streamherd.api.status import Status
from streamherd.kube.client import KubeClient
from streamherd.kube.paths import EVENTS, PODS, RESOURCES, SECRETS, STATEFUL_SETS

_numbers = itertools.count()


@contextmanager
def _operator(kubeconfig, log, installation, port=None):
    command = [sys.executable, "-c", "from streamherd.cli import main; main()", "operator"]
    command += ["--kubeconfig", kubeconfig, "--port", port or free_port(), "--lease-name", installation]
    command += ["--selector", f"installation={installation}"]
    with log.open("a") as output:
        process = subprocess.Popen(list(map(str, command)), stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(30)
    assert process.returncode == 0, log.read_text()
    assert [line for line in log.read_text().splitlines() if json.loads(line)["level"] == "ERROR"] == []


@pytest.fixture(scope="package")
def operator_port():
    return free_port()


@pytest.fixture(scope="package")
def operator_log(api_server, tmp_path_factory, operator_port):
    log = tmp_path_factory.mktemp("operator") / "log"
    with _operator(api_server, log, "shared", operator_port):
        yield log


@pytest.fixture
def own_operator(api_server, tmp_path):
    """`with own_operator(name):` looks after the resources applied with `installation=name`."""
    return lambda installation: _operator(api_server, tmp_path / "log", installation)


def assert_kstatus(status):
    found = {condition.type: condition for condition in status.conditions}
    assert len(found) == len(status.conditions)
    assert {condition.observed_generation for condition in found.values()} == {status.observed_generation}
    abnormal = [found[kind] for kind in ("Reconciling", "Stalled") if kind in found]
    assert len(abnormal) == (found["Ready"].status == "False")
    assert all(condition.status == "True" for kind, condition in found.items() if kind != "Ready")


class Site:
    """One namespace, with one resource in it unless a test names more."""

    def __init__(self, api, namespace, redis_url):
        self.api, self.namespace, self.redis_url = api, namespace, redis_url

    def manifest(self, name="jobs", installation="shared", **spec):
        defaults = {
            "redis": {"url": self.redis_url},
            "streams": [{"name": "jobs"}],
            "group": "workers",
            "template": {"spec": {"containers": [{"name": "worker", "image": "worker:1"}]}},
            "replicas": 0,
        }
        return {
            "apiVersion": "streamherd.dev/v1alpha1",
            "kind": "StreamConsumerGroup",
            "metadata": {"name": name, "labels": {"installation": installation}},
            "spec": {field: value for field, value in (defaults | spec).items() if value is not None},
        }

    async def create(self, name="jobs", **spec):
        return await self.api.create(RESOURCES.path(self.namespace), self.manifest(name, **spec))

    async def change(self, name="jobs", annotations=None, **spec):
        patch = {"spec": spec, "metadata": {"annotations": annotations or {}}}
        return await self.api.patch(RESOURCES.path(self.namespace, name), patch)

    async def delete(self, name="jobs", kind=RESOURCES, **options):
        await self.api.request("DELETE", kind.path(self.namespace, name), query=options)

    async def get(self, kind=RESOURCES, name="jobs"):
        return await self.api.get(kind.path(self.namespace, name))

    async def status(self, check=lambda status: True, name="jobs", timeout=30):
        """The status of the present generation, once it passes the check."""

        async def passing():
            resource = await self.get(name=name)
            status = Status.model_validate(resource["status"])
            assert status.observed_generation == resource["metadata"]["generation"]
            assert check(status), json.dumps(resource["status"], indent=1)
            return status

        status = await eventually(passing, timeout=timeout)
        assert_kstatus(status)
        return status

    async def condition(self, kind, reason, name="jobs"):
        status = await self.status(lambda s: s.condition(kind) and s.condition(kind).reason == reason, name)
        return status.condition(kind)

    async def ready(self, name="jobs"):
        return await self.status(lambda status: status.condition("Ready").status == "True", name)

    async def workload(self, check=lambda spec: True, name="jobs"):
        async def passing():
            found = await self.get(STATEFUL_SETS, name)
            assert found
            assert check(found["spec"]), found["spec"]
            return found["spec"]

        return await eventually(passing)

    async def pod(self, name):
        return await eventually(lambda: self.get(PODS, name))

    async def event(self, reason):
        path = EVENTS.path(self.namespace)
        return await eventually(lambda: self.api.list(path, fieldSelector=f"reason={reason}"))

    async def secret(self, name, **values):
        data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
        if await self.get(SECRETS, name):
            await self.api.patch(SECRETS.path(self.namespace, name), {"data": data})
        else:
            await self.api.create(SECRETS.path(self.namespace), {"metadata": {"name": name}, "data": data})


@pytest.fixture
async def site(api_server, operator_log, redis_url):
    api = await KubeClient.connect(api_server)
    made = Site(api, f"operator-{next(_numbers)}", redis_url)
    await api.create("/api/v1/namespaces", {"metadata": {"name": made.namespace}})
    await eventually(lambda: api.get(f"/api/v1/namespaces/{made.namespace}/serviceaccounts/default"))
    yield made
    # The next test has the same Redis and the same names.
    await api.request("DELETE", RESOURCES.path(made.namespace))
    await api.close()


@pytest.fixture
def strand(redis):
    """`await strand(consumer, count)` adds entries and leaves them pending under that name."""

    async def read(consumer, count=1, stream="jobs"):
        async with redis.pipeline(transaction=False) as pipeline:
            for n in range(count):
                pipeline.xadd(stream, {"n": n})
            pipeline.xreadgroup("workers", consumer, {stream: ">"}, count=count)
            return (await pipeline.execute())[:-1]

    return read


@pytest.fixture
def holders(redis):
    """`await holders()` is each consumer's pending count."""

    async def counts(stream="jobs"):
        return {row["name"]: row["pending"] for row in await redis.xinfo_consumers(stream, "workers")}

    return counts
