"""Whether Redis itself can be trusted to keep entries. Asked of INFO, since managed services block CONFIG."""

from collections.abc import Mapping
from typing import Any

from redis.asyncio.cluster import RedisCluster
from redis.exceptions import ResponseError

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import printable
from streamherd.streams.group import Group


async def check(group: Group) -> Problem | None:
    """What threatens the server that holds the group. None also where the server will not say."""
    found = risks(await server_info(group))
    message = " ".join(f"{cause} {remedy}" for cause, remedy in found.values())
    return Problem(next(iter(found)), message) if found else None


async def server_info(group: Group) -> Mapping[str, Any]:
    """INFO of the server that holds the group; empty if the user may not ask."""
    client = group.client
    routing: dict[str, Any] = {}
    if isinstance(client, RedisCluster):
        await client.initialize()
        routing["target_nodes"] = client.get_node_from_key(group.keys.stream)  # type: ignore[arg-type]
    try:
        info: Mapping[str, Any] = await client.info(**routing)
    except ResponseError:
        return {}
    return info


def risks(info: Mapping[str, Any]) -> dict[Reason, tuple[str, str]]:
    """Each with its cause and its remedy, the worst first."""
    found = {}
    policy = printable(str(info.get("maxmemory_policy", "noeviction")), 40)
    if policy != "noeviction":
        victims = (
            "expiring keys, such as idempotency keys" if policy.startswith("volatile") else "whole streams"
        )
        cause = f"With maxmemory-policy {policy}, a full Redis deletes {victims}."
        found[Reason.EVICTION_ENABLED] = (cause, "Set it to noeviction.")
    if info.get("aof_enabled") == 0:
        cause = "Redis has no append-only file, so a restart loses all entries since its last snapshot."
        found[Reason.APPEND_ONLY_FILE_OFF] = (cause, "Set appendonly yes.")
    elif info.get("aof_last_write_status") == "err":
        found[Reason.APPEND_ONLY_FILE_FAILING] = ("Redis cannot write its append-only file.", "See its log.")
    return found
