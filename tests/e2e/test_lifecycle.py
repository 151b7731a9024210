"""A group's life, where it takes real pods to see it."""

import pytest

from dev.lab import until


async def test_one_entry_wakes_a_group_at_zero_and_spec_is_never_written(lab):
    autoscaling = {"minReplicas": 0, "maxReplicas": 4, "scaleDownDelay": "2s"}
    group = await lab.example("plain", autoscaling=autoscaling).start()
    await group.ready(replicas=0)
    before = await group.resource()
    await group.send(1)
    await group.finished()
    await group.ready(replicas=0)
    after = await group.resource()
    assert (after["spec"], after["metadata"]["generation"]) == (before["spec"], 1)


async def test_a_template_that_pod_security_rejects_is_a_condition_that_clears(lab):
    group = lab.example("plain", autoscaling=None)
    restricted = group.worker.pop("securityContext")
    group.apply()
    stalled = await until(lambda: group.condition("Stalled"))
    assert "PodSecurity" in stalled["message"]
    assert "allowPrivilegeEscalation" in stalled["message"]
    assert not await group.condition("Ready")

    group.worker["securityContext"] = restricted
    await group.start()
    assert not await group.condition("Stalled")
    await group.send(5)
    await group.finished()


async def test_a_missing_secret_is_a_condition_and_its_password_then_reaches_the_workers(lab):
    await lab.redis.config_set("requirepass", "swordfish")
    lab.redis.connection_pool.connection_kwargs["password"] = "swordfish"
    redis = {"url": "redis://redis:6379", "passwordFrom": {"name": "redis-login", "key": "password"}}
    group = lab.example("plain", autoscaling=None, redis=redis)
    group.apply()
    assert "redis-login" in (await until(lambda: group.condition("Stalled")))["message"]

    lab.kubectl("create", "secret", "generic", "redis-login", "--from-literal=password=swordfish")
    await group.ready(replicas=1)
    await group.send(5)
    await group.finished()
    assert "swordfish" not in lab.kubectl("get", "scg,statefulsets,pods,events", "--output=yaml")
    assert "swordfish" not in lab.cluster.operator_log(lines=-1)


@pytest.mark.long
async def test_a_bad_image_and_then_a_good_one_heals_by_itself(lab):
    group = await lab.example("plain", autoscaling=None, replicas=2).start()
    good = group.worker["image"]
    group.worker.update(image="streamherd-examples:no-such-tag", imagePullPolicy="Never")
    group.apply()

    async def stuck():
        status = await group.status()
        return status["readyReplicas"] == 1 and "ErrImageNeverPull" in str(status["conditions"])

    await until(stuck)
    assert not await group.condition("Ready")

    group.worker.update(image=good, imagePullPolicy="IfNotPresent", env=[{"name": "VERSION", "value": "2"}])
    group.apply()
    await group.ready(replicas=2)
    for pod in (await group.pods()).values():
        assert {"name": "VERSION", "value": "2"} in pod["spec"]["containers"][0]["env"]
    await group.send(5)
    await group.finished()


async def test_pausing_in_mid_batch_stops_the_workers_and_resuming_finishes_the_work(lab):
    group = await lab.example("plain", autoscaling=None).start()
    await group.send(10, work_ms=500)
    await group.holder()
    lab.kubectl("annotate", "scg", group.name, "streamherd.dev/paused=true")
    await group.ready(replicas=0)
    assert await group.done_count() < 10
    lab.kubectl("annotate", "scg", group.name, "streamherd.dev/paused-")
    await group.finished()


@pytest.mark.parametrize(("policy", "groups_left"), [("Retain", 1), ("DeleteGroup", 0)])
async def test_deletion_removes_the_workers_and_the_group_only_if_asked(lab, policy, groups_left):
    group = await lab.example("plain", autoscaling=None, deletionPolicy=policy).start()
    await group.send(5)
    await group.finished()
    lab.kubectl("delete", "scg", group.name, "--timeout=30s")

    await group.gone()

    async def retired():
        assert not await lab.redis.keys("streamherd:v1:*:owner")
        return len(await lab.redis.xinfo_groups(group.stream)) == groups_left

    await until(retired)
    assert await lab.redis.xlen(group.stream) == 5
