"""From each earlier release to this source, with entries in every state: the operator, then the workers."""

import asyncio
import json
from pathlib import Path

import pytest

from dev import releases, workloads
from dev.cluster.base import OPERATOR_NAMESPACE
from dev.images import EXAMPLES, OPERATOR
from dev.lab import Group, until
from streamherd.kube.paths import STATEFUL_SETS

WORKER = Path(__file__).with_name("upgrade_worker.py")
HOLDERS = {"streamherd:suspects": 2, "streamherd:waiting": 3}
PUBLISH_LATER = """
import sys
from streamherd.worker import BlockingProducer
BlockingProducer().publish_many(sys.argv[1], [{"id": id} for id in sys.argv[2:]], delay="1h")
"""


class Orders(Group):
    """Its keys are spelled out as release 0.1.0 stored them, so that a change of layout cannot pass."""

    def __init__(self, lab, name, image):
        command = ["streamherd", "worker", "upgrade_worker:app"]
        manifest = lab.example(
            "library",
            streams=[{"name": name, "retention": {"trimAfter": "7d"}}],
            replicas=1,
            retry={"backoff": {"initial": "1h", "max": "1h"}},
            template=workloads.template_with_code(lab.cluster, lab.namespace, command, WORKER),
        ).manifest
        manifest["metadata"]["name"] = name
        manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 3
        super().__init__(lab, manifest)
        self.worker["image"], self.pod, self.redis = image, f"{name}-0", lab.redis
        self.prefix = f"streamherd:v1:{{{name}}}"
        self.schedules = [
            f"{self.prefix}:{key}" for key in ("%delayed", f"{self.group}:due", f"{self.group}:suspects")
        ]
        self.notes = f"{self.prefix}:{self.group}:notes"
        self.dead_letters = f"streamherd:{{{name}}}:{self.group}:dead-letters"

    async def send_with(self, fate, count):
        return await self.send(count, encode=lambda fields: fields | {"fate": fate})

    async def holds(self, expected):
        async def check():
            assert {name: count for name, count in (await self.consumers()).items() if count} == expected
            return True

        await until(check)

    async def fill(self):
        await self.start()
        self.crashed = await self.send_with("crash", 2)
        await self.holds({"streamherd:suspects": 2})
        self.failed = await self.send_with("fail", 3)
        self.rejected = await self.send_with("reject", 2)
        [self.done_before] = await self.send(1)
        self.held = await self.send_with("hang", 4)
        await self.holds(HOLDERS | {self.pod: 4})
        publish = ("exec", self.pod, "--", "python", "-c", PUBLISH_LATER, self.stream, "later-1", "later-2")
        await asyncio.to_thread(self.lab.kubectl, *publish)
        await self.redis.sadd(f"{self.stream}:sent", "later-1", "later-2")
        await self.reports_every_state()

    async def reports_every_state(self):
        async def check():
            status = await self.status()
            assert [status.get(field) for field in ("pending", "retrying", "delayed", "deadLetters")] == [
                4,
                5,
                2,
                2,
            ]
            assert {each["type"] for each in status["conditions"]} - {"RedisNotDurable"} == {"Ready"}
            return status

        return await until(check)

    async def stored(self):
        """All that an upgrade of the operator must leave as it is."""
        pending = await self.redis.xpending_range(self.stream, self.group, "-", "+", 100)
        stateful_set = await self.lab.api.get(STATEFUL_SETS.path(self.lab.namespace, self.name))
        pod = (await self.pods())[self.pod]
        return {
            "pending": [(row["message_id"], row["consumer"], row["times_delivered"]) for row in pending],
            "schedules": [await self.redis.zrange(key, 0, -1, withscores=True) for key in self.schedules],
            "notes": await self.redis.hgetall(self.notes),
            "retention": await self.redis.hgetall(f"{self.prefix}:%retention"),
            "dead letters": await self.redis.xrange(self.dead_letters),
            "totals": {name: n for name, n in (await self.reports_every_state())["totals"].items() if n},
            "generation": stateful_set["metadata"]["generation"],
            "process": (pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["containerID"]),
        }

    async def works_on(self):
        ids = await self.send(20)

        async def check():
            return set(ids) <= set(await self.done())

        await until(check)

    async def seen_by_the_operator(self):
        async def check():
            return (await self.status()).get("streamLength") == await self.redis.xlen(self.stream)

        await until(check)

    async def replaced(self, uid):
        async def check():
            pod = (await self.pods()).get(self.pod)
            return pod and pod["metadata"]["uid"] != uid and pod["status"]["phase"] == "Running"

        await until(check)

    async def finish(self, plugin):
        """Mend the handler, let the hour pass, replay the dead letters, and account for every entry."""
        await self.redis.set(f"{self.stream}:mended", 1)
        await self.redis.xadd(self.stream, {"id": self.done_before})
        for key in self.schedules:
            await self.redis.zadd(key, dict.fromkeys(await self.redis.zrange(key, 0, -1), 0), xx=True)
        where = (self.name, "--namespace", self.lab.namespace, "--kubeconfig", self.lab.cluster.kubeconfig)
        letters = json.loads((await plugin("dlq", "list", *where, "-o", "json")).stdout)["items"]
        assert {each["fields"]["id"]: each["error"] for each in letters} == dict.fromkeys(
            self.rejected, "Reject: No such customer"
        )
        await plugin("dlq", "replay", *where)
        await self.finished()

        assert await self.done() == dict.fromkeys(await self.sent(), 1)
        assert await self.redis.xlen(self.dead_letters) == 0
        for ids, attempt in ((self.crashed, 3), (self.failed, 2), (self.held, 1), (self.rejected, 1)):
            assert await self.redis.hmget(f"{self.stream}:attempts", ids) == [b"%d" % attempt] * len(ids)

        async def tidied():
            """A key that the new release no longer read would be left."""
            assert await self.redis.exists(*self.schedules, self.notes) == 0
            return True

        await until(tidied, timeout=30)


@pytest.mark.disruptive
@pytest.mark.parametrize("version", releases.RELEASES)
async def test_nothing_is_lost_and_old_workers_go_on_under_the_new_operator(
    cluster, lab, plugin, version, tmp_path
):
    source = releases.unpack(version, tmp_path)
    old_operator, old_workers = (image.built_from(source, version) for image in (OPERATOR, EXAMPLES))

    def only_operators_of(image):
        pods = cluster.get("pods", namespace=OPERATOR_NAMESPACE)["items"]
        return {pod["spec"]["containers"][0]["image"] for pod in pods} == {cluster.images[image.name]}

    try:
        cluster.load_images(old_workers)
        cluster.uninstall()
        cluster.install(chart=source / "charts/streamherd", image=old_operator)
        await until(lambda: only_operators_of(old_operator))
        groups = kept, upgraded = [
            Orders(lab, name, cluster.images[old_workers.name]) for name in ("kept", "upgraded")
        ]
        await asyncio.gather(*(group.fill() for group in groups))
        before = [await group.stored() for group in groups]
        assert all(before[0].values())
    finally:
        cluster.install()
    await until(lambda: only_operators_of(OPERATOR))

    for group, stored in zip(groups, before, strict=True):
        await group.works_on()
        await group.holds(HOLDERS | {group.pod: 4})
        await group.seen_by_the_operator()
        assert await group.stored() == stored

    # The new operator recovers an old worker, whose successor is as old.
    await lab.delete_pod(kept.pod, force=True)
    upgraded.worker["image"] = cluster.images[EXAMPLES.name]
    upgraded.apply()
    for group, stored in zip(groups, before, strict=True):
        await group.replaced(stored["process"][0])
        assert (await group.pods())[group.pod]["spec"]["containers"][0]["image"] == group.worker["image"]
    await asyncio.gather(*(group.finish(plugin) for group in groups))
