"""What it costs the API server to learn whose a consumer is."""

import pytest

from streamherd.controller.context import Context
from streamherd.controller.groups.foreign_pods import ForeignPods
from streamherd.kube.inventory import Inventory
from streamherd.kube.paths import PODS
from streamherd.policy.snapshot import Consumer


@pytest.fixture
async def foreign(site):
    pod = {"metadata": {"name": "legacy-abc"}, "spec": {"containers": [{"name": "worker", "image": "w:1"}]}}
    await site.api.create(PODS.path(site.namespace), pod)
    inventory = Inventory(site.api, [site.namespace], "")
    context = Context(api=site.api, inventory=inventory, endpoints=None, cluster_id="c", operator="a/b")
    return ForeignPods(context, (site.namespace, "jobs"))


@pytest.fixture
def asked_for(site, foreign, monkeypatch):
    """The last part of each request's path. The requests still go to the API server."""
    paths, request = [], site.api.request

    def noting(method, path, **options):
        paths.append(path.rpartition("/")[2])
        return request(method, path, **options)

    monkeypatch.setattr(site.api, "request", noting)
    return paths


async def test_a_foreign_name_costs_one_read_and_no_list(foreign, asked_for):
    names = (b"legacy-abc", b"3f2a", b"../secrets/x", b"Worker:\xff", b"jobs-0")
    for _ in range(3):
        await foreign.follow([Consumer(name, 1, 0) for name in names])
    assert (sorted(asked_for), foreign.present) == (["3f2a", "legacy-abc"], {b"legacy-abc": "legacy-abc"})


async def test_thousands_of_names_do_not_flood_the_api_server(foreign, asked_for):
    await foreign.follow([Consumer(b"ghost-%d" % n, 1, 0) for n in range(3000)])
    assert len(asked_for) == 16


async def test_pods_are_listed_once_before_anything_is_taken_from_a_name(foreign, asked_for):
    for _ in range(3):
        await foreign.search({b"celery@legacy-abc", b"celery@legacy-abcd"})
    assert (asked_for, foreign.present) == (["pods"], {b"celery@legacy-abc": "legacy-abc"})
