"""Scaling, where it takes real workers to see it."""

from dev.lab import until


async def test_a_scale_down_waits_for_the_departing_workers_long_job(lab):
    group = lab.example("library", replicas=None, autoscaling={"minReplicas": 2, "maxReplicas": 2})
    # Far shorter than the job, so that only the operator's patience can save it.
    group.spec["template"]["spec"]["terminationGracePeriodSeconds"] = 2
    await group.start()
    top = f"{group.name}-1"

    async def top_is_busy():
        if not (busy := (await group.consumers()).get(top)):
            await group.send(1, work_ms=20_000)
        return busy

    await until(top_is_busy)
    group.spec["autoscaling"] = {"minReplicas": 1, "maxReplicas": 1}
    group.apply()

    async def draining():
        return (await group.status())["scalingReason"].startswith("Going down to 1 once")

    await until(draining)
    assert (await group.status())["desiredReplicas"] == 2
    await group.finished()
    await group.ready(replicas=1)
    assert set((await group.done()).values()) == {1}
    assert (await group.status())["totals"]["released"] == 0
