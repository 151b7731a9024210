"""A full list mends whatever the watches missed."""

import asyncio
import contextvars
import json
import weakref

from streamherd.controller.context import Context
from streamherd.controller.leadership import Leadership
from streamherd.controller.redis.endpoints import Endpoints
from streamherd.controller.supervisor import Supervisor
from streamherd.kube.inventory import Inventory
from streamherd.kube.paths import RESOURCES
from streamherd.streams.tasks import end


async def test_a_list_finds_missed_changes_and_deletions(site):
    inventory, key = Inventory(site.api, [site.namespace], ""), (site.namespace, "jobs")
    created = await site.create(installation="none")
    await inventory.resync()
    await site.change(replicas=3)
    await inventory.resync()
    inventory.record(RESOURCES, created)
    assert json.loads(inventory.resources[key].text)["spec"]["replicas"] == 3
    await site.delete()
    await inventory.resync()
    inventory.record(RESOURCES, created)
    assert (list(inventory.resources), list(inventory.departed)) == ([], [key])


async def test_a_list_wins_over_versions_from_before_a_restore_of_etcd(site):
    inventory = Inventory(site.api, [site.namespace], "")
    created = await site.create(installation="none")
    inventory.record(RESOURCES, created | {"metadata": created["metadata"] | {"resourceVersion": "9" * 12}})
    await site.change(replicas=3)
    await inventory.resync()
    assert json.loads(inventory.resources[site.namespace, "jobs"].text)["spec"]["replicas"] == 3


async def test_a_groups_loop_does_not_keep_the_watch_event_that_started_it(site, eventually):
    inventory = Inventory(site.api, [site.namespace], "")
    endpoints = Endpoints(None, allowed_hosts=[], in_cluster=False)
    context = Context(api=site.api, inventory=inventory, endpoints=endpoints, cluster_id="c", operator="a/b")
    leadership = Leadership(site.api, site.namespace, "lease", "me")
    tasks = [asyncio.create_task(part) for part in (Supervisor(context, leadership).lead(), leadership.run())]
    await eventually(lambda: context.health.leading)
    body = await site.create(installation="none")

    def handle_as_kopf_does():
        cause = asyncio.Event()
        contextvars.ContextVar("cause").set(cause)
        inventory.record(RESOURCES, body)
        return weakref.ref(cause)

    cause = contextvars.Context().run(handle_as_kopf_does)
    try:
        await site.ready()
        assert cause() is None
    finally:
        await end(*tasks, patience=5)
