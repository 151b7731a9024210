"""Secrets come from a real API server. DNS is a table, whose documentation addresses are never dialled."""

import asyncio
import base64
import uuid
from contextlib import aclosing

import pytest

from dev.redis_topologies import PrivateCA
from streamherd.api.problem import Problem
from streamherd.api.spec import RedisSpec
from streamherd.controller.redis import cache, endpoints
from streamherd.controller.redis.endpoints import Endpoints
from streamherd.kube.client import KubeClient, KubeError
from streamherd.streams.client.connect import connect


class Scene:
    def __init__(self, api, directory):
        self.api = api
        self.secret = f"redis-{uuid.uuid4().hex[:8]}"
        self.reads = 0
        self.outage = None
        self.dns = {"redis.default.svc.cluster.local.": ["192.0.2.1"]}
        self.resolv_conf = directory / "resolv.conf"
        self.resolv_conf.write_text("search ops.svc.cluster.local svc.cluster.local cluster.local\n")
        self.restart()

    def restart(self, *allowed_hosts, in_cluster=True):
        self.endpoints = Endpoints(
            self._read_secret,
            allowed_hosts=allowed_hosts,
            in_cluster=in_cluster,
            resolv_conf=self.resolv_conf,
            look_up=self._look_up,
        )

    async def _read_secret(self, namespace, name):
        self.reads += 1
        if self.outage:
            raise self.outage
        return await self.api.get(f"/api/v1/namespaces/{namespace}/secrets/{name}")

    async def _look_up(self, name):
        if isinstance(answer := self.dns.get(name, []), Problem):
            raise answer
        return answer

    async def write(self, **values):
        secrets = "/api/v1/namespaces/default/secrets"
        data = {key: base64.b64encode(value).decode() for key, value in values.items()}
        if await self.api.get(f"{secrets}/{self.secret}"):
            await self.api.patch(f"{secrets}/{self.secret}", {"data": data})
        else:
            await self.api.create(secrets, {"metadata": {"name": self.secret}, "data": data})

    def key(self, key):
        return {"name": self.secret, "key": key}

    async def resolve(self, url="redis://redis", namespace="default", refresh=False, **fields):
        spec = RedisSpec.model_validate({"url": url, **fields})
        return await self.endpoints.resolve(namespace, spec, refresh=refresh)


@pytest.fixture
async def scene(api_server, tmp_path):
    api = await KubeClient.connect(api_server)
    yield Scene(api, tmp_path)
    await api.close()


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(endpoints, "REFRESHED_AGE", 0)
    monkeypatch.setattr(cache, "PATIENCE", 30)


async def test_a_secret_made_with_echo_works_and_is_pointed_out(scene):
    await scene.write(url=b"redis://app@redis/3\n", password=b"hunter2\n")
    resolved = await scene.resolve(None, urlFrom=scene.key("url"), passwordFrom=scene.key("password"))
    assert (resolved.endpoint.username, resolved.endpoint.password, resolved.endpoint.db) == (
        "app",
        "hunter2",
        3,
    )
    assert resolved.untidy_keys == (f"{scene.secret}/url", f"{scene.secret}/password")
    assert "hunter2" not in repr(resolved)


async def test_the_version_follows_the_referenced_values_alone(scene, no_waiting):
    async def resolve():
        return await scene.resolve(passwordFrom=scene.key("password"), refresh=True)

    await scene.write(password=b"one")
    first = await resolve()
    await scene.write(unrelated=b"x")
    scene.restart()
    assert (await resolve()).credentials_version == first.credentials_version

    await scene.write(password=b"two")
    rotated = await resolve()
    assert rotated.endpoint.password == "two"
    assert rotated.credentials_version != first.credentials_version

    scene.secret += "-twin"
    await scene.write(password=b"two")
    assert (await resolve()).credentials_version != rotated.credentials_version


async def test_a_thousand_groups_share_one_read_of_their_secret(scene):
    await scene.write(password=b"one")
    resolved = await asyncio.gather(*(scene.resolve(passwordFrom=scene.key("password")) for _ in range(1000)))
    assert (len({each.endpoint for each in resolved}), scene.reads) == (1, 1)


async def test_a_bad_secret_is_named_and_works_once_mended(scene, no_waiting):
    async def refused(words, **where):
        with pytest.raises(Problem, match=words):
            await scene.resolve(passwordFrom=scene.key("password"), refresh=True, **where)

    await refused(f"no Secret {scene.secret}")
    await scene.write(other=b"x")
    await refused("no key password")
    await scene.write(password=b"\xff\xfe")
    await refused("not text")
    await scene.write(password=b"\n")
    await refused("is empty")
    await scene.write(password=b"mended")
    assert (
        await scene.resolve(passwordFrom=scene.key("password"), refresh=True)
    ).endpoint.password == "mended"
    await refused("in the namespace kube-public", namespace="kube-public")


async def test_known_credentials_outlast_an_api_server_outage(scene, no_waiting):
    await scene.write(password=b"one")
    before = await scene.resolve(passwordFrom=scene.key("password"))
    scene.outage = KubeError(0, "no answer")
    assert await scene.resolve(passwordFrom=scene.key("password"), refresh=True) == before
    scene.restart()
    with pytest.raises(Problem, match="cannot be read"):
        await scene.resolve(passwordFrom=scene.key("password"))


async def test_a_short_name_is_the_service_in_the_resources_namespace_and_never_the_operators(scene):
    scene.dns |= {
        "redis.shop.svc.cluster.local.": ["192.0.2.2"],
        "redis.ops.svc.cluster.local.": ["192.0.2.3"],
        "redis-0.peers.shop.svc.cluster.local.": ["192.0.2.4"],
    }
    ours = (await scene.resolve(namespace="shop")).endpoint
    assert await ours.locator(ours.host) == ["192.0.2.2"]
    assert ours != (await scene.resolve()).endpoint
    assert ours == (await scene.resolve("redis://redis.shop")).endpoint
    member = (await scene.resolve("redis://redis-0.peers", "shop")).endpoint
    assert await member.locator(member.host) == ["192.0.2.4"]
    with pytest.raises(Problem, match="redis does not resolve"):
        await scene.resolve(namespace="empty")


async def test_names_that_sentinel_announces_are_looked_up_in_the_resources_namespace(scene):
    scene.dns["redis-1.peers.shop.svc.cluster.local."] = ["192.0.2.5"]
    endpoint = (await scene.resolve(namespace="shop", sentinel={"masterName": "main"})).endpoint
    assert await endpoint.locator("redis-1.peers") == ["192.0.2.5"]


async def test_a_failing_look_up_does_not_fall_through_to_another_redis(scene):
    scene.dns |= {"cache.default.svc.cluster.local.": Problem("RedisUnreachable", "no answer")}
    scene.dns |= {"cache.": ["192.0.2.9"]}
    with pytest.raises(Problem, match="no answer"):
        await scene.resolve("redis://cache")


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]", "disguised.example"])
async def test_in_a_cluster_loopback_is_refused_under_any_name(scene, host):
    scene.dns["disguised.example."] = ["127.0.0.1"]
    with pytest.raises(Problem, match="loopback"):
        await scene.resolve(f"redis://{host}")


async def test_a_name_that_later_turns_to_loopback_is_refused_at_the_dial(scene):
    endpoint = (await scene.resolve()).endpoint
    scene.dns[endpoint.host] = ["127.0.0.1"]
    with pytest.raises(Problem, match="loopback"):
        await endpoint.locator(endpoint.host)


async def test_a_name_that_is_gone_is_forgotten_but_one_that_dns_fails_on_is_not(scene, no_waiting):
    name = (await scene.resolve()).endpoint.host
    scene.dns[name] = Problem("RedisUnreachable", "no answer")
    assert await scene.resolve(refresh=True)
    del scene.dns[name]
    with pytest.raises(Problem, match="does not resolve"):
        await scene.resolve(refresh=True)


async def test_the_allow_list_sees_the_full_name(scene):
    scene.restart("redis")
    with pytest.raises(Problem, match="allowed hosts"):
        await scene.resolve()
    scene.restart("*.default.svc.cluster.local")
    assert await scene.resolve()


async def test_tls_is_verified_against_the_name_that_the_user_wrote(scene, tmp_path):
    assert (await scene.resolve("rediss://redis")).endpoint.tls.server_name == "redis"

    ca = PrivateCA(tmp_path, "redis")
    await scene.write(
        ca=ca.ca_file.read_bytes(), crt=ca.certificate_file.read_bytes(), key=ca.key_file.read_bytes()
    )
    tls = {"caFrom": scene.key("ca"), "certFrom": scene.key("crt"), "keyFrom": scene.key("key")}
    scene.restart(in_cluster=False)
    with ca.server() as server:
        scene.dns["redis"] = [server.host]
        resolved = await scene.resolve(f"rediss://redis:{server.port}", tls=tls)
        async with aclosing(connect(resolved.endpoint)) as client:
            assert await client.ping()
    assert resolved.untidy_keys == ()
