"""Rotated credentials, a changing leader and a lost node, with real pods."""

import contextlib
import json

import pytest
from redis.exceptions import RedisError

from dev.cluster import LocalCluster
from dev.cluster.base import OPERATOR_NAMESPACE
from dev.lab import until
from dev.redis_topologies import PrivateCA


async def rebuild_redis(lab, pod_spec):
    lab.kubectl(
        "patch", "deployment/redis", "--patch", json.dumps({"spec": {"template": {"spec": pod_spec}}})
    )
    lab.kubectl("rollout", "status", "deployment/redis", "--timeout=3m")
    await lab.redis.connection_pool.disconnect()

    async def answers():
        with contextlib.suppress(RedisError):
            return await lab.redis.ping()

    await until(answers)


def secret(name, **values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


@pytest.mark.long
async def test_over_mutual_tls_a_rotated_password_reaches_the_operator_and_the_workers(lab, tmp_path):
    # A pod behind a headless Service: the operator must look the name up in this namespace, not its own.
    host = "redis-0.members"
    ca = PrivateCA(tmp_path, host)
    files = {file.name: file.read_text() for file in tmp_path.iterdir()}
    members = {"clusterIP": "None", "selector": {"app": "redis"}}
    lab.apply(
        secret("tls", **files),
        secret("login", username="app", password="old\n"),
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "members"}, "spec": members},
    )
    arguments = "--tls-port 6380 --tls-ca-cert-file /tls/ca.pem --tls-cert-file /tls/server.pem"
    arguments += " --tls-key-file /tls/server.pem --user app on >old ~* +@all"
    container = {
        "name": "redis",
        "args": arguments.split(),
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    }
    volumes = [{"name": "tls", "secret": {"secretName": "tls"}}]
    await rebuild_redis(
        lab, {"hostname": "redis-0", "subdomain": "members", "containers": [container], "volumes": volumes}
    )
    sources = {"caFrom": ca.ca_file, "certFrom": ca.certificate_file, "keyFrom": ca.key_file}
    redis = {
        "url": f"rediss://{host}:6380",
        "usernameFrom": {"name": "login", "key": "username"},
        "passwordFrom": {"name": "login", "key": "password"},
        "tls": {field: {"name": "tls", "key": file.name} for field, file in sources.items()},
    }
    group = lab.example("library", redis=redis, replicas=1)
    # The example's handler keeps its count through a client of its own, which knows nothing of TLS.
    group.worker.update(command=["python", "-c", COUNTING_WORKER], readinessProbe=None, livenessProbe=None)
    await group.start()
    await group.send(5)
    await group.finished()
    [before] = (await group.pods()).values()

    await lab.redis.execute_command("ACL", "SETUSER", "app", "resetpass", ">new")
    await lab.redis.client_kill_filter(user="app")
    await group.send(5)
    assert (await until(lambda: group.condition("Stalled")))["reason"] == "RedisAuthenticationFailed"
    lab.apply(secret("login", username="app", password="new\n"))

    await group.finished()
    await group.ready(replicas=1)
    [after] = (await group.pods()).values()
    assert after["metadata"]["uid"] != before["metadata"]["uid"]


COUNTING_WORKER = """
import os, redis
from streamherd.worker import Worker
app, counts = Worker(), redis.Redis("redis")
@app.handler
def count(message):
    counts.hincrby(f"{message.stream}:done:{os.environ['CONSUMER_GROUP']}", message.fields[b"id"])
app.run()
"""


@pytest.mark.disruptive
async def test_the_lease_is_handed_over_and_a_lost_nodes_entries_and_capacity_are_replaced(cluster, lab):
    """One test, because the standby's wait for a dead leader fits inside Kubernetes's wait for the node."""
    if not isinstance(cluster, LocalCluster):
        pytest.skip("cutting a node off needs the local cluster")

    def leader():
        return cluster.get("lease", OPERATOR_NAMESPACE, namespace=OPERATOR_NAMESPACE)["spec"].get(
            "holderIdentity"
        )

    def operators_on(node):
        pods = cluster.get("pods", f"--field-selector=spec.nodeName={node}", namespace=OPERATOR_NAMESPACE)
        return [pod["metadata"]["name"] for pod in pods.get("items", [])]

    def only_schedule_on(node):
        cluster.kubectl("cordon", "node1", "node2")
        cluster.kubectl("uncordon", node)

    try:
        # The leader and the worker go to node2, and all else to node1.
        await rebuild_redis(lab, {"nodeSelector": {"kubernetes.io/hostname": "node1"}})
        only_schedule_on("node2")
        group = await lab.example("plain", autoscaling=None, replicas=1).start()
        first = await until(leader)
        cluster.kubectl("delete", "pod", first, *operators_on("node1"), "-n", OPERATOR_NAMESPACE)
        assert leader() != first, "the Lease is released on the way out, not left to expire"
        second = await until(leader)
        only_schedule_on("node1")
        for standby in set(operators_on("node2")) - {second}:
            cluster.kubectl("delete", "pod", standby, "-n", OPERATOR_NAMESPACE, "--wait=false")

        await group.send(10, work_ms=500)
        lost = await group.holder()
        cluster.cut("node2")
        await group.send(5)
        await until(lambda: leader() in operators_on("node1"))

        assert lost in (await until(lambda: group.condition("NodeLost")))["message"]
        await group.finished()
        pods = await group.pods()
        assert {name: pod["spec"]["nodeName"] for name, pod in pods.items()} == {
            lost: "node2",
            f"{group.name}-1": "node1",
        }
        assert "deletionTimestamp" not in pods[lost]["metadata"]
    finally:
        cluster.heal("node2")
        cluster.kubectl("uncordon", "node1", "node2")
        cluster.kubectl("wait", "--for=condition=Ready", "node/node2", "--timeout=2m")
    await group.ready(replicas=1)
