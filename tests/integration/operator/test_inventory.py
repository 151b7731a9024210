"""A full list mends whatever the watches missed."""

import json

from streamherd.kube.inventory import Inventory
from streamherd.kube.paths import RESOURCES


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
