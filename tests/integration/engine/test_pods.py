"""What a worker may take for granted in a pod of the operator's, and in no other pod."""

import itertools
import signal
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from streamherd.api.spec import Spec
from streamherd.cli import root
from streamherd.kube import environment
from streamherd.streams.client.endpoint import Endpoint
from streamherd.worker import Settings, Worker

IN_KUBERNETES = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}


@pytest.fixture
def operators_pod(jobs):
    """The variables of the pod jobs-0, as the operator sets them."""
    given = {"redis": {"url": jobs.url}, "streams": [{"name": "jobs"}], "group": "workers"}
    spec = Spec.model_validate(given | {"template": {"spec": {}}})
    variables = environment.variables(spec, Endpoint.from_url(jobs.url), ["jobs"], None)
    return IN_KUBERNETES | {each["name"]: each.get("value", "jobs-0") for each in variables}


@pytest.fixture(autouse=True)
def host(monkeypatch):
    """Sets the host name. Each worker is as if in a pod of its own, and sees no other's lock."""
    places = map(str, itertools.count())
    for lock in ("_lock_in_network_namespace", "_lock_file"):
        monkeypatch.setattr(f"streamherd.engine.name_lock.{lock}", lambda *_: next(places))

    def named(name):
        monkeypatch.setattr("socket.gethostname", lambda: name)

    named("jobs-0")
    return named


async def test_of_two_pods_that_are_given_one_name_the_second_gets_another(jobs, operators_pod, host):
    pod = {"variables": operators_pod | {"CONSUMER_NAME": "worker"}}
    async with jobs.running(lambda message: None, **pod):
        await jobs.leased("worker")
        host("jobs-1")
        async with jobs.running(lambda message: None, **pod):
            await jobs.leased("worker", "worker~2")
        await jobs.leased("worker")


async def test_a_pod_of_the_operators_takes_over_its_predecessors_lease(jobs, operators_pod):
    pod = {"variables": operators_pod, "lease": "2s"}
    async with jobs.running(lambda message: None, **pod):
        await jobs.leased("jobs-0")
        async with jobs.running(lambda message: None, **pod):
            await jobs.leased("jobs-0", "jobs-0~2")
        await jobs.leased("jobs-0~2")


@pytest.mark.parametrize(("made_by", "handled"), [("hand", [b"new"]), ("operator", [b"old", b"new"])])
async def test_start_from_end_skips_history_unless_the_operator_had_made_the_group(
    jobs, operators_pod, made_by, handled
):
    """A group that the operator had made and Redis has lost must skip nothing."""
    by_hand = IN_KUBERNETES | {"STREAMHERD_CONFIG": operators_pod["STREAMHERD_CONFIG"]}
    variables = (by_hand if made_by == "hand" else operators_pod) | {"STREAMHERD_START_FROM": "End"}
    seen = []
    await jobs.add(age="old")
    async with jobs.running(
        lambda message: seen.append(message.fields[b"age"]), name="jobs-0", variables=variables
    ):
        await jobs.leased("jobs-0")
        await jobs.add(age="new")
        await jobs.drained()
    assert seen == handled


@pytest.mark.parametrize(
    ("host_name", "changes", "managed"),
    [
        ("jobs-0", {}, True),
        ("jobs-0.jobs.shop.svc.cluster.local", {}, True),
        ("jobs-01", {}, False),
        ("jobs-1", {}, False),
        ("jobs-7d4b9c-x2x9z", {"CONSUMER_NAME": "jobs-7d4b9c-x2x9z"}, False),
        ("jobs-0", {"KUBERNETES_SERVICE_HOST": ""}, False),
        ("jobs-0", {"STREAMHERD_CONFIG": '{"retry": {"maxAttempts": 3}}'}, False),
    ],
)
def test_only_a_pod_with_every_trait_of_the_operators_passes_for_one(
    operators_pod, host, host_name, changes, managed
):
    host(host_name)
    assert Settings.from_environment(operators_pod | changes).in_managed_pod is managed


@pytest.mark.parametrize(
    ("flags", "managed"),
    [
        ("--lease 5s --group workers", True),
        ("--name worker", False),
        ("--group audit", False),
        ("--stream other", False),
        ("--url redis://127.0.0.1:1", False),
    ],
)
def test_flags_that_name_another_consumer_or_group_leave_the_operators_care(
    operators_pod, monkeypatch, flags, managed
):
    app, ran = Worker(), []
    monkeypatch.setattr(app, "run", ran.append)
    monkeypatch.setitem(sys.modules, "orders", SimpleNamespace(app=app))
    # The command sets up a whole process.
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("streamherd.logs.configure_logging", lambda _: None)
    monkeypatch.setattr("streamherd.worker.exiting._watchdog", SimpleNamespace)
    CliRunner().invoke(root, f"worker orders:app {flags}", env=operators_pod | {"STREAMHERD_LEASE": None})
    assert [settings.in_managed_pod for settings in ran] == [managed]
