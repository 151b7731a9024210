"""Status and the log, when a pass fails, the API server refuses, or the spec does not do what it seems to."""

import asyncio
import json

import pytest

from dev.shell import eventually
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.http.metrics import registry
from streamherd.controller.reconciler import Reconciler
from streamherd.controller.redis.endpoints import Endpoints
from streamherd.controller.replicas import Replicas
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Inventory
from streamherd.kube.paths import EVENTS, RESOURCES
from streamherd.streams.tasks import end

ADMISSION = "/apis/admissionregistration.k8s.io/v1"


@pytest.fixture
def logged(site, operator_log):
    def messages(text):
        lines = map(json.loads, operator_log.read_text().splitlines())
        return [each for each in lines if each.get("namespace") == site.namespace and text in each["message"]]

    return messages


async def refuse_status_and_events(site):
    """Returns the path of the object whose deletion ends that."""
    rule = {
        "apiGroups": ["*"],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["events", "streamconsumergroups/status"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false", "message": "Not today", "reason": "Forbidden"}],
    }
    binding = {"policyName": site.namespace, "validationActions": ["Deny"]}
    for kind, spec in (("policies", policy), ("policybindings", binding)):
        body = {"metadata": {"name": site.namespace}, "spec": spec}
        await site.api.create(f"{ADMISSION}/validatingadmission{kind}", body)

    async def refused():
        try:
            await site.api.patch(RESOURCES.path(site.namespace, "jobs/status"), {"status": {}})
        except KubeError as error:
            return "Not today" in error.message

    await eventually(refused)
    return f"{ADMISSION}/validatingadmissionpolicybindings/{site.namespace}"


async def test_refused_status_and_events_are_logged_once_and_so_are_releases_and_dead_letters(
    site, strand, logged
):
    await site.create(retry={"maxAttempts": 1}, recovery={"maxEntryAge": "1ms"})
    await site.ready()
    await site.event("GroupCreated")
    refusal = await refuse_status_and_events(site)
    await strand("jobs-7", 3)
    for text in ("from jobs-7", "Moved 3 entries", "Cannot write the status", "Cannot post an Event"):
        await eventually(lambda text=text: logged(text))
    await asyncio.sleep(2.5)  # Both are tried again.
    assert [each["level"] for each in logged("Not today")] == ["WARNING", "WARNING"]
    await site.api.request("DELETE", refusal)
    await site.status(lambda status: status.dead_letters == 3)


async def test_releases_beyond_the_limit_on_events_are_logged(site, strand, logged):
    await site.create()
    await site.ready()
    for ordinal in range(12):
        await strand(f"jobs-{ordinal}")
        await eventually(lambda ordinal=ordinal: logged(f"from jobs-{ordinal} "), timeout=10)
    assert len(await site.api.list(EVENTS.path(site.namespace), fieldSelector="reason=Released")) < 12


@pytest.mark.parametrize(("annotation", "backlog"), [("suspend", None), ("paused", 21)])
async def test_a_bad_annotation_leaves_no_old_figures(site, redis, annotation, backlog):
    await site.create()
    await site.ready()
    for n in range(20):
        await redis.xadd("jobs", {"n": n})
    await site.status(lambda status: status.backlog == 20 and status.rates.arrivals)
    await site.change(annotations={f"streamherd.dev/{annotation}": "maybe"})
    await site.condition("Stalled", "InvalidAnnotation")
    await redis.xadd("jobs", {"n": 20})
    assert (await site.status(lambda status: status.backlog == backlog)).rates is None


async def test_an_unexpected_exception_ends_ready_and_the_figures_until_it_passes(site, monkeypatch):
    """The reconciler runs in this process, so that it can be broken."""
    created = await site.create(installation="in-process")
    key = (site.namespace, "jobs")
    context = Context(
        api=site.api,
        inventory=Inventory(site.api, [site.namespace], ""),
        endpoints=Endpoints(lambda *_: None, allowed_hosts=[], in_cluster=False),
        cluster_id="test",
        operator="test/test",
    )
    context.health.leading = True
    metrics = registry(context.reports, context.health)

    def figures():
        names = ("streamherd_group_ready", "streamherd_backlog_entries")
        return [metrics.get_sample_value(name, {"namespace": key[0], "scg": key[1]}) for name in names]

    def fail(*_):
        raise ValueError("a payload")

    reconciler = Reconciler(context, key, StreamConsumerGroup.model_validate(created))
    running = asyncio.create_task(reconciler.run())
    try:
        assert ((await site.ready()).backlog, figures()) == (0, [1, 0])
        with monkeypatch.context() as patch:
            patch.setattr(Replicas, "choose", fail)
            reconciler.wake()
            message = (await site.condition("Reconciling", "InternalError")).message
        assert ((await site.status()).backlog, figures()) == (None, [0, None])
        assert "ValueError" in message
        assert "payload" not in message
        reconciler.wake()
        assert (await site.ready()).backlog == 0
    finally:
        await end(running)


async def test_kubectl_scale_on_an_autoscaled_group_is_said_to_be_ignored(site, control_plane):
    def scale(replicas):
        control_plane.kubectl("scale", "scg/jobs", "--replicas", replicas, "--namespace", site.namespace)

    async def ignored():
        return (await site.status()).condition("SpecIgnored")

    await site.create()
    scale(2)
    assert not await ignored()
    await site.change(autoscaling={"minReplicas": 2})
    assert not await ignored(), "it was scaled before it was autoscaled"
    for replicas in (4, None):
        await site.change(replicas=replicas)
        assert not await ignored(), "a manifest may have both"
    scale(5)
    assert "minReplicas" in (await site.condition("SpecIgnored", "ReplicasIgnored")).message
    assert (await site.workload())["replicas"] == 2
    await site.change(autoscaling={"minReplicas": 5})
    assert not await ignored()


async def test_a_pattern_is_said_not_to_be_expanded_until_that_very_key_is_used(site, redis):
    await redis.xadd("orders:1", {"n": 1})
    await site.create(streams=[{"name": "jobs[eu]"}, {"name": "orders:*"}])
    assert "orders:*" in (await site.condition("SpecIgnored", "PatternNotExpanded")).message
    await redis.xadd("orders:*", {"n": 1})
    await redis.xtrim("orders:*", maxlen=0, approximate=False)
    await site.change(replicas=0, startFrom="End")
    assert (await site.ready()).condition("SpecIgnored") is None
