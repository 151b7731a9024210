"""The plugin against a real operator. With no kubelet there is no Service to proxy to: tests/e2e has that."""

import asyncio
import json
import os
import time

import aiohttp
import pytest
import yaml

from dev.shell import free_port
from streamherd.api import access
from streamherd.kube.paths import PODS
from streamherd.streams.keys import default_dead_letter_stream

LETTERS = default_dead_letter_stream(b"jobs", b"workers")


@pytest.fixture
def scg(plugin, site, api_server, operator_port):
    url = f"http://127.0.0.1:{operator_port}"
    defaults = {"KUBECONFIG": api_server, "STREAMHERD_OPERATOR_URL": url}
    return lambda *words, **options: plugin("-n", site.namespace, *words, **defaults | options)


@pytest.fixture
async def ask(site, operator_port):
    """A request straight to the operator's port, as any pod could make it."""
    async with aiohttp.ClientSession(f"http://127.0.0.1:{operator_port}") as session:

        async def post(operation, name="jobs", uid="", token="", body=None):
            path = access.ROUTE.format(namespace=site.namespace, name=name, operation=operation)
            headers = {access.UID_HEADER: uid, access.TOKEN_HEADER: token}
            async with session.post(path, json=body or {}, headers=headers) as response:
                return response.status

        yield post


async def test_dead_letters_are_served_only_against_a_live_token_on_that_very_resource(site, redis, ask):
    uid = (await site.create())["metadata"]["uid"]
    other = (await site.create("other", group="others"))["metadata"]["uid"]
    await site.ready()
    purge = {"through": (await redis.xadd(LETTERS, {"n": 1})).decode()}
    now = int(time.time())
    expiries = {"live": now + 300, "expired": now - 1, "endless": now + 86_400, "garbled": "soon"}
    grants = {access.grant_annotation(uid, token): str(expiry) for token, expiry in expiries.items()}
    await site.change(annotations=grants)
    await site.change(
        "other", annotations=grants | {access.grant_annotation(other, "theirs"): str(now + 300)}
    )

    for operation in ("letter-range", "letters", "replay", "purge"):
        for token in ("", "expired", "endless", "garbled", "theirs", access.grant_annotation(uid, "live")):
            assert await ask(operation, uid=uid, token=token, body=purge) == 403, (operation, token)
    assert await ask("purge", "other", uid=other, token="live", body=purge) == 403
    assert (
        await ask("snapshot") == await ask("snapshot", uid=other) == await ask("snapshot", "none", uid) == 403
    )
    assert await ask("purge", uid=uid, token="live", body=purge | {"filterOfALaterVersion": 1}) == 422
    assert await redis.xlen(LETTERS) == 1

    assert await ask("snapshot", uid=uid) == 200
    assert await ask("purge", uid=uid, token="live", body=purge) == 200
    assert await redis.xlen(LETTERS) == 0


async def test_a_second_resource_that_names_the_same_group_does_not_get_its_dead_letters(site, redis, scg):
    await site.create()
    await site.ready()
    await site.create("rival")
    await site.condition("Stalled", "GroupOwnedElsewhere", "rival")
    assert "Another resource owns" in (await scg("dlq", "list", "rival", exits=5)).stderr


async def test_users_do_not_lock_each_other_out_and_leave_no_annotation(site, redis, scg):
    await site.create()
    await site.ready()
    await site.change(annotations={f"{access.GRANT_PREFIX}of-a-killed-plugin": "1"})
    await redis.xadd(LETTERS, {"written-by": "the worker itself"})
    for listed in await asyncio.gather(*(scg("dlq", "list") for _ in range(3))):
        assert "written-by=the worker itself" in listed.stdout
    assert not (await site.get())["metadata"].get("annotations")


async def test_status_shows_pods_beside_their_consumers_and_exits_by_readiness(site, scg, strand):
    await site.create(replicas=1)
    await site.pod("jobs-0")
    await strand("left-over\x1b[2J", 7)
    await site.status(lambda status: status.pending == 7)

    shown = (await scg("status", "scg/jobs", exits=3)).stdout
    rows = [line.split()[:4] for line in shown.splitlines()]
    assert ["jobs-0", "Starting", "0", "-"] in rows
    assert ["left-over\\x1b[2J", "NoPod", "-", "7"] in rows
    assert "Why this size" in shown

    await site.change(replicas=0)
    await site.ready()
    [item] = yaml.safe_load((await scg("status", "-oyaml")).stdout)["items"]
    assert (item["name"], item["ready"], item["status"]["pending"]) == ("jobs", True, 7)
    assert "Pending        7           ██" in (await scg("top", "--frames", 2, "--interval", "200ms")).stdout


async def test_status_tells_another_workloads_living_pod_from_a_ghost(site, scg, strand):
    pod = {"metadata": {"name": "legacy-a"}, "spec": {"containers": [{"name": "worker", "image": "old:1"}]}}
    await site.api.create(PODS.path(site.namespace), pod)
    await site.create()
    await site.ready()
    for name in ("legacy-a", "legacy-b"):
        await strand(name)
    await site.status(lambda status: [each.state for each in status.consumers] == ["NotOurs", "Unknown"])
    workers = json.loads((await scg("status", "jobs", "-o", "json")).stdout)["workers"]
    assert {each["name"]: each["pod"] for each in workers} == {"legacy-a": "NotOurs", "legacy-b": "NoPod"}


async def test_a_status_that_says_ready_is_not_believed_while_the_operator_is_silent(site, scg):
    await site.create()
    await site.ready()
    nobody = {"STREAMHERD_OPERATOR_URL": f"http://127.0.0.1:{free_port()}", "exits": 3}
    assert "Ready, when last seen" in (await scg("status", "jobs", **nobody)).stdout
    assert "may be old" in (await scg("status", **nobody)).stderr


async def test_doctor_examines_a_live_group(site, scg):
    await site.create(retry={"maxAttempts": 5000})
    await site.ready()
    [item] = json.loads((await scg("doctor", "-o", "json", exits=3)).stdout)["items"]
    levels = {finding["check"]: finding["level"] for finding in item["findings"]}
    assert (levels["ready"], levels["persistence"], levels["retry limit"]) == ("ok", "failure", "warning")


async def test_pause_and_resume_leave_spec_alone_and_no_override_behind(site, scg):
    await site.create(replicas=2)
    await site.workload(lambda spec: spec["replicas"] == 2)
    await scg("pause", "jobs")
    await site.workload(lambda spec: spec["replicas"] == 0)
    await scg("resume", "jobs")
    await site.workload(lambda spec: spec["replicas"] == 2)
    metadata = (await site.get())["metadata"]
    assert (metadata["generation"], metadata.get("annotations")) == (1, None)
    assert "Did you mean jobs?" in (await scg("pause", "jbos", exits=4)).stderr


async def test_of_several_kubeconfigs_the_first_chooses_the_context_as_in_kubectl(
    site, plugin, api_server, tmp_path
):
    await site.create()
    [ours] = yaml.safe_load(api_server.read_text())["contexts"]
    for name, namespace in (("first", site.namespace), ("last", "elsewhere")):
        context = {"name": name, "context": ours["context"] | {"namespace": namespace}}
        (tmp_path / name).write_text(json.dumps({"current-context": name, "contexts": [context]}))
    files = os.pathsep.join(map(str, [tmp_path / "first", api_server, tmp_path / "last"]))
    await plugin("pause", "jobs", KUBECONFIG=files)
    await plugin("--context", "last", "pause", "jobs", KUBECONFIG=files, exits=4)
