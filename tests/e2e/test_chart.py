"""Installing, upgrading and removing the operator around running workers."""

import json
import shutil

import pytest

from dev.cluster.base import CHART, OPERATOR_NAMESPACE
from dev.lab import until

CRD = "streamconsumergroups.streamherd.dev"


def may(cluster, namespace, *request):
    """Whether the operator installed in `namespace` may do this."""
    verb, resource, where = request
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {
            "user": f"system:serviceaccount:{namespace}:{namespace}",
            "resourceAttributes": {"verb": verb, "resource": resource, "namespace": where},
        },
    }
    answer = cluster.kubectl("create", "--filename=-", "--output=json", stdin=json.dumps(review))
    return json.loads(answer)["status"]["allowed"]


def test_the_operator_can_read_a_secret_by_name_but_not_list_secrets_or_make_pods(cluster):
    assert may(cluster, OPERATOR_NAMESPACE, "get", "secrets", "default")
    for verb, resource in [("list", "secrets"), ("watch", "secrets"), ("create", "pods"), ("patch", "pods")]:
        assert not may(cluster, OPERATOR_NAMESPACE, verb, resource, "default")


@pytest.mark.disruptive
async def test_an_upgrade_brings_a_new_field_and_leaves_the_workers_alone(cluster, lab, tmp_path):
    group = await lab.example("plain", autoscaling=None).start()
    [worker] = (await group.pods()).values()
    lease = cluster.get("lease", OPERATOR_NAMESPACE, namespace=OPERATOR_NAMESPACE)
    chart = shutil.copytree(CHART, tmp_path / "streamherd")
    definition, indent = chart / "templates/crd.yaml", " " * 14
    new_field = f"\n{indent}novelty: {{type: string}}\n{indent}paused:\n"
    definition.write_text(definition.read_text().replace(f"\n{indent}paused:\n", new_field, 1))

    cluster.install({"podLabels": {"upgraded": "yes"}, "podDisruptionBudget": {"enabled": True}}, chart=chart)

    group.spec.update(novelty="accepted", replicas=2)
    await group.start()
    assert (await group.resource())["spec"]["novelty"] == "accepted"
    assert (await group.pods())[f"{group.name}-0"]["metadata"]["uid"] == worker["metadata"]["uid"]

    def led_by_a_new_pod():
        now = cluster.get("lease", OPERATOR_NAMESPACE, namespace=OPERATOR_NAMESPACE)
        return now["spec"].get("holderIdentity") not in (None, "", lease["spec"]["holderIdentity"])

    await until(led_by_a_new_pod)
    budget = cluster.get("poddisruptionbudget", OPERATOR_NAMESPACE, namespace=OPERATOR_NAMESPACE)
    assert budget["status"]["expectedPods"] >= 2


@pytest.mark.disruptive
async def test_life_after_uninstalling_and_under_a_namespaced_install(cluster, lab):
    """One story, since each install takes a while."""
    survivor = await lab.example("plain", autoscaling=None).start()
    doomed = await lab.example("sidecar", deletionPolicy="DeleteGroup").start()
    try:
        cluster.uninstall()
        await until(lambda: not cluster.get("pods", namespace=OPERATOR_NAMESPACE).get("items"))

        # The CRD and the groups stay, and workers need no operator.
        assert cluster.get("crd", CRD)
        await survivor.send(5)
        await survivor.finished()

        # Nothing hangs on deletion.
        lab.kubectl("delete", "scg", doomed.name, "--timeout=60s")
        await doomed.gone()

        # A death that no operator saw.
        await survivor.send(10, work_ms=500)
        await lab.delete_pod(await survivor.holder(), force=True)

        # The allow-list has our Redis by name, and not by its address.
        address = cluster.get("service", "redis", namespace=lab.namespace)["spec"]["clusterIP"]
        unselected, forbidden = lab.example("hpa"), lab.example("node", redis={"url": f"redis://{address}"})
        unselected.manifest["metadata"]["labels"] = {"shard": "other"}
        lab.apply(unselected.manifest, forbidden.manifest)
        values = {
            "replicas": 1,
            "crds": {"enabled": False},
            "watch": {"namespaces": [lab.namespace], "selector": "shard!=other"},
            "allowedHosts": [f"redis.{lab.namespace}.svc.cluster.local"],
        }
        cluster.install(values, namespace=lab.namespace)
        await survivor.finished()
        assert (await until(lambda: forbidden.condition("Stalled")))["reason"] == "RedisAddressRefused"
        assert (await unselected.status())["observedGeneration"] == -1
        selector = f"--selector=app.kubernetes.io/instance={lab.namespace}"
        assert not cluster.kubectl("get", "clusterroles,clusterrolebindings", selector, "--output=name")
        assert may(cluster, lab.namespace, "get", "secrets", lab.namespace)
        assert not may(cluster, lab.namespace, "get", "secrets", "default")
        assert "forbidden" not in cluster.operator_log(lab.namespace, lines=-1).lower()
    finally:
        cluster.uninstall(lab.namespace)
        cluster.install()
