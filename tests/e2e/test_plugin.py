"""kubectl scg from outside the cluster, through the API server, with no more rights than the manual lists."""

import asyncio
import json

import pytest
import yaml

from dev import tools
from dev.cluster.base import CHART, OPERATOR_NAMESPACE
from dev.lab import until
from dev.shell import run

READER = [
    {"apiGroups": ["streamherd.dev"], "resources": ["streamconsumergroups"], "verbs": ["get", "list"]},
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
]
PATCHER = [{"apiGroups": ["streamherd.dev"], "resources": ["streamconsumergroups"], "verbs": ["patch"]}]


class User:
    """A service account with a kubeconfig, and at first no rights."""

    def __init__(self, lab, kubeconfig):
        self._lab, self.kubeconfig = lab, kubeconfig
        self._subjects = [{"kind": "ServiceAccount", "name": "on-call", "namespace": lab.namespace}]
        lab.kubectl("create", "serviceaccount", "on-call")
        config = yaml.safe_load(lab.cluster.kubectl("config", "view", "--minify", "--flatten"))
        config["users"][0]["user"] = {"token": lab.kubectl("create", "token", "on-call").strip()}
        config["contexts"][0]["context"]["namespace"] = lab.namespace
        kubeconfig.write_text(json.dumps(config))

    def allow(self, name, rules):
        common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        binding = {
            "subjects": self._subjects,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        }
        self._lab.apply(
            common | {"kind": "Role", "rules": rules}, common | {"kind": "RoleBinding", **binding}
        )

    def allow_reaching_the_operator(self):
        """The chart's own role, without an upgrade that the other tests would notice."""
        command = ["template", OPERATOR_NAMESPACE, CHART, "-n", OPERATOR_NAMESPACE, "--values=-"]
        values = json.dumps({"plugin": {"subjects": self._subjects}})
        text = run(tools.program("helm"), *command, "--show-only=templates/plugin-role.yaml", stdin=values)
        self._lab.cluster.kubectl("apply", "--filename=-", stdin=text)


@pytest.fixture
def user(lab, tmp_path):
    return User(lab, tmp_path / "kubeconfig")


async def test_a_dead_letter_is_found_and_replayed_by_a_user_with_the_listed_rights(lab, plugin, user):
    async def scg(*words, **options):
        # A new right takes the API server a moment.
        return await until(lambda: plugin(*words, KUBECONFIG=user.kubeconfig, **options), timeout=60)

    orders = await lab.example("library", replicas=1, retry={"maxAttempts": 1}).start()
    # The handler fails until this key is out of its way.
    await lab.redis.set(f"{orders.stream}:done:{orders.group}", "not a hash")
    await orders.send(3)

    async def dead_letters(count):
        return (await orders.status()).get("deadLetters") == count

    await until(lambda: dead_letters(3))

    await asyncio.to_thread(user.allow, "reader", READER)
    assert "You may not reach the operator" in (await scg("status", orders.name)).stdout
    await asyncio.to_thread(user.allow_reaching_the_operator)
    assert "No entries are pending" in (await scg("pending")).stderr
    [worker] = json.loads((await scg("status", orders.name, "-o", "json")).stdout)["workers"]
    assert (worker["name"], worker["pod"], worker["pending"]) == (f"{orders.name}-0", "Ready", 0)
    assert "may patch the resource" in (await scg("dlq", "list", exits=5)).stderr

    await asyncio.to_thread(user.allow, "patcher", PATCHER)
    assert (await scg("dlq", "list", "--reason", "HandlerError")).stdout.count("ResponseError") == 3
    await lab.redis.delete(f"{orders.stream}:done:{orders.group}")
    assert "Replayed 3" in (await scg("dlq", "replay")).stdout
    await orders.finished()
    assert set((await orders.done()).values()) == {1}
    await until(lambda: dead_letters(0))


async def test_a_live_deployment_is_moved_over_with_init_and_no_entry_is_lost(lab, plugin):
    group = lab.example("plain")
    variables = {"REDIS_URL": "redis://redis", "STREAM_NAME": group.stream, "CONSUMER_GROUP": group.group}
    group.worker["env"] = [
        {"name": "CONSUMER_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        *({"name": name, "value": value} for name, value in variables.items()),
    ]
    labels = {"app": group.name}
    spec = {
        "selector": {"matchLabels": labels},
        "template": group.spec["template"] | {"metadata": {"labels": labels}},
    }
    await lab.redis.xgroup_create(group.stream, group.group, "0", mkstream=True)
    lab.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": group.name}, "spec": spec})

    lab.kubectl("rollout", "status", f"deployment/{group.name}", "--timeout=2m")

    written = await plugin("init", group.name, "-n", lab.namespace, KUBECONFIG=lab.cluster.kubeconfig)
    resource = yaml.safe_load(written.stdout)
    resource["spec"]["recovery"] = {"redelivery": "Requeue"}
    lab.apply(resource)
    await group.ready(1)

    await group.send(40, work_ms=150)

    async def both_are_at_work():
        return sum(map(bool, (await group.consumers()).values())) == 2

    await until(both_are_at_work)
    lab.kubectl("delete", "deployment", group.name)
    await group.finished()
