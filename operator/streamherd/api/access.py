"""How the kubectl plugin proves to the operator what its user may do. docs/cli.md gives the reasoning."""

import hashlib

from streamherd.api.names import API_GROUP

ROUTE = "/admin/v1/namespaces/{namespace}/groups/{name}/{operation}"
PORT_NAME = "http"

UID_HEADER = "Streamherd-Uid"
TOKEN_HEADER = "Streamherd-Token"
PROBLEM_PREFIX = "streamherd/"
"""Tells the operator's refusals from those of the API server that relays them."""

FIGURES = frozenset({"clock", "snapshot", "durability", "pending"})
"""The operations that change nothing and reveal no payload, for which the resource's UID is proof enough."""
CHANGES = frozenset({"replay", "purge"})

GRANT_PREFIX = f"access.{API_GROUP}/"
GRANT_SECONDS = 300


def grant_annotation(uid: str, token: str) -> str:
    """Each token has its own annotation, so users do not displace each other. Its value is the expiry."""
    return GRANT_PREFIX + hashlib.sha256(f"{uid}:{token}".encode(errors="replace")).hexdigest()[:48]


def in_force(expiry: str, now: float) -> bool:
    """A far expiry is refused too: no token outlasts its user's right to patch by more than minutes."""
    return expiry.isdecimal() and len(expiry) < 20 and now < int(expiry) <= now + 2 * GRANT_SECONDS
