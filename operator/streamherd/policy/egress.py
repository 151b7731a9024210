"""Where the operator may dial, and what a host name means in a tenant's namespace.

The operator connects from outside the tenant's NetworkPolicy, so a resource must not be able to aim it at
the operator's own pod, or at what only the node should reach.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

from streamherd.api.problem import Problem, Reason

_NAT64 = ip_network("64:ff9b::/96")
_THIS_HOST = (ip_network("0.0.0.0/8"), ip_network("::/128"))  # Linux connects these to the local machine.
_METADATA = (ip_address("fd00:ec2::254"), ip_address("100.100.100.200"))  # The two that are not link-local.
_NAME_PATTERN = re.compile(r"(?=.*[a-z*])[a-z0-9_.*-]+")


@dataclass(frozen=True)
class Egress:
    in_cluster: bool
    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, allowed_hosts: Sequence[str], *, in_cluster: bool) -> Self:
        """Each allowed host is an address, a CIDR range, or a full name in which `*` matches anything."""
        networks, names = [], []
        for entry in (host.strip().lower() for host in allowed_hosts):
            try:
                networks.append(ip_network(entry, strict=False))
            except ValueError:
                if not _NAME_PATTERN.fullmatch(entry):
                    raise Problem(
                        Reason.FAILED,
                        f"The allowed host {entry!r} is not an address, a CIDR range or a name such as "
                        "*.redis.svc.cluster.local. It takes no port or scheme.",
                    ) from None
                names.append(entry.rstrip("."))
        return cls(in_cluster, tuple(networks), tuple(names))

    def admit(self, name: str, addresses: Sequence[str]) -> list[str]:
        """Those of a full name's addresses that may be dialled. Raises a Problem if none may."""
        name = name.rstrip(".")
        refusals = {address: self._refusal(name, _unwrapped(address)) for address in addresses}
        admitted = [address for address, refusal in refusals.items() if refusal is None]
        if not admitted:
            raise Problem(
                Reason.REDIS_ADDRESS_REFUSED, f"The operator will not dial {name}: {refusals[addresses[0]]}"
            )
        return admitted

    def _refusal(self, name: str, address: IPv4Address | IPv6Address) -> str | None:
        if self.in_cluster:
            if address.is_loopback or any(address in network for network in _THIS_HOST):
                return "it is a loopback address, which in a pod means that pod. Name Redis's Service."
            if address.is_link_local or address.is_multicast or address in _METADATA:
                return "it is a link-local, multicast or metadata address. Name Redis's Service."
        if not self.networks and not self.names:
            return None
        if any(address in network for network in self.networks):
            return None
        if not is_ip_address(name) and any(fnmatchcase(name, pattern) for pattern in self.names):
            return None
        return "it is not among the operator's allowed hosts. Ask whoever runs the operator to add it."


def is_ip_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _unwrapped(text: str) -> IPv4Address | IPv6Address:
    """An IPv4 address in IPv6 form is judged as what it reaches."""
    address = ip_address(text)
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


@dataclass(frozen=True)
class SearchPath:
    """The DNS search domains that all pods share, whatever their namespace."""

    cluster_domain: str = "cluster.local"
    node_domains: tuple[str, ...] = ()

    @classmethod
    def parse(cls, resolv_conf: str) -> Self:
        """From the operator's own resolv.conf, less the domain of its own namespace."""
        lines = [line.split() for line in resolv_conf.lower().splitlines()]
        domains = [word.rstrip(".") for line in lines if line[:1] == ["search"] for word in line[1:]]
        cluster_domain = next(
            (domain.removeprefix("svc.") for domain in domains if domain.startswith("svc.")),
            cls.cluster_domain,
        )
        others = (domain for domain in domains if domain and not f".{domain}".endswith(f".{cluster_domain}"))
        return cls(cluster_domain, tuple(others))

    def candidates(self, host: str, namespace: str) -> list[str]:
        """The full names that a pod in `namespace` would try, in order.

        Each ends in a dot, so that the resolver cannot add the operator's own search domains.
        """
        if host.endswith((".", f".svc.{self.cluster_domain}")):
            return [f"{host.rstrip('.')}."]
        domains = (
            f"{namespace}.svc.{self.cluster_domain}",
            f"svc.{self.cluster_domain}",
            self.cluster_domain,
        )
        searched = [f"{host}.{domain}." for domain in (*domains, *self.node_domains)]
        # The kubelet sets ndots:5.
        return [f"{host}.", *searched] if host.count(".") >= 5 else [*searched, f"{host}."]
