"""The decisions alone: nothing here is looked up or dialled."""

import pytest

from streamherd.api.problem import Problem
from streamherd.policy.egress import Egress, SearchPath

IN_CLUSTER = Egress.parse([], in_cluster=True)
OPERATORS_RESOLV_CONF = (
    "search ops.svc.k8s.example svc.k8s.example k8s.example corp.example\noptions ndots:5\n"
)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.8.8.8", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1"),
        *("169.254.1.1", "::ffff:169.254.1.1", "64:ff9b::a9fe:101", "fe80::1", "fd00:ec2::254", "224.0.0.1"),
    ],
)
def test_in_a_cluster_local_addresses_are_refused_whatever_is_allowed(address):
    for egress in (IN_CLUSTER, Egress.parse(["*", "0.0.0.0/0", "::/0"], in_cluster=True)):
        with pytest.raises(Problem, match=r"loopback|link-local"):
            egress.admit("redis.example.", [address])


def test_only_a_names_harmless_addresses_are_admitted():
    assert IN_CLUSTER.admit("redis.example.", ["127.0.0.1", "192.0.2.7"]) == ["192.0.2.7"]


def test_outside_a_cluster_loopback_is_the_users_own():
    assert Egress.parse([], in_cluster=False).admit("localhost", ["127.0.0.1"]) == ["127.0.0.1"]


def test_the_allow_list_goes_by_full_name_or_by_address():
    egress = Egress.parse([" *.Data.svc.cluster.local. ", "192.0.2.0/24", "198.*.example"], in_cluster=True)
    assert egress.admit("redis.data.svc.cluster.local.", ["198.51.100.1"])
    assert egress.admit("anything.example.", ["192.0.2.9"])
    for name in ("redis.shop.svc.cluster.local.", "x.data.svc.cluster.local.evil.example.", "198.51.100.1"):
        with pytest.raises(Problem, match="allowed hosts"):
            egress.admit(name, ["198.51.100.1"])


@pytest.mark.parametrize("entry", ["redis:6379", "redis://redis", "192.0.2.0/33", "192.0.2", ""])
def test_an_allowed_host_that_could_never_match_is_refused(entry):
    with pytest.raises(Problem, match="allowed host"):
        Egress.parse([entry], in_cluster=True)


def test_a_name_is_tried_as_a_pod_of_the_namespace_would_try_it():
    assert SearchPath.parse(OPERATORS_RESOLV_CONF).candidates("redis-0.redis", "shop") == [
        "redis-0.redis.shop.svc.k8s.example.",
        "redis-0.redis.svc.k8s.example.",
        "redis-0.redis.k8s.example.",
        "redis-0.redis.corp.example.",
        "redis-0.redis.",
    ]


@pytest.mark.parametrize("host", ["redis", "redis.data", "redis.data.svc", "a.b.c.d.e.example", "redis."])
def test_no_name_leads_into_the_operators_namespace_unless_it_says_so(host):
    candidates = SearchPath.parse(OPERATORS_RESOLV_CONF).candidates(host, "shop")
    assert all(name.endswith(".") and ".ops." not in name for name in candidates)
