"""Past one process, installations split the groups between them."""

from streamherd.kube.paths import RESOURCES, STATEFUL_SETS

ASLEEP = {"minReplicas": 0, "maxReplicas": 4}


async def test_two_installations_each_scale_their_own_groups_and_hand_one_over(site, redis, own_operator):
    for name, installation in (("first", "shared"), ("second", "east")):
        await site.create(name, installation=installation, streams=[{"name": name}], autoscaling=ASLEEP)
    assert (await site.ready("first")).operator == "default/shared"
    assert await site.get(STATEFUL_SETS, "second") is None

    with own_operator("east"):
        assert (await site.ready("second")).operator == "default/east"
        for name in ("first", "second"):
            await redis.xadd(name, {"n": 1})
            await site.workload(lambda spec: spec["replicas"] == 1, name)

        before = await site.get(STATEFUL_SETS, "first")
        path = RESOURCES.path(site.namespace, "first")
        await site.api.patch(path, {"metadata": {"labels": {"installation": "east"}}})
        await site.status(lambda s: s.operator == "default/east" and s.backlog == 1, "first")
        after = await site.get(STATEFUL_SETS, "first")
        assert [after["metadata"][field] for field in ("uid", "generation")] == [
            before["metadata"][field] for field in ("uid", "generation")
        ]


async def test_a_new_installation_sizes_by_the_throughput_that_the_last_one_measured(
    site, redis, own_operator
):
    await site.create(installation="heir", autoscaling=ASLEEP | {"maxReplicas": 20})
    path = RESOURCES.path(site.namespace, "jobs")
    await site.api.patch(f"{path}/status", {"status": {"rates": {"perWorker": 50}}})
    with own_operator("heir"):
        assert (await site.ready()).rates.per_worker == 50
        async with redis.pipeline() as transaction:
            for n in range(1500):
                transaction.xadd("jobs", {"n": n})
            await transaction.execute()
        await site.workload(lambda spec: spec["replicas"] == 1500 / (50 * 10))


async def test_an_installation_for_one_namespace_leaves_the_others_alone(site, own_operator, monkeypatch):
    other = type(site)(site.api, f"{site.namespace}-other", site.redis_url)
    await site.api.create("/api/v1/namespaces", {"metadata": {"name": other.namespace}})
    for where in (other, site):
        await where.create(installation="local", streams=[{"name": where.namespace}])
    monkeypatch.setenv("STREAMHERD_NAMESPACE", site.namespace)

    with own_operator("local"):
        await site.ready()
        assert await other.get(STATEFUL_SETS) is None
    await other.delete()
