"""Whether Redis itself can be trusted to keep entries. Asked of INFO, since managed services block CONFIG."""

from collections.abc import Mapping
from typing import Any

from redis.asyncio.cluster import RedisCluster
from redis.exceptions import ResponseError

from streamherd.api.problem import Problem
from streamherd.api.text import printable
from streamherd.streams.connection import Client


async def check(client: Client, key: bytes | str) -> Problem | None:
    """What threatens the server that holds `key`. None also where the server will not say."""
    found = risks(await server_info(client, key))
    if not found:
        return None
    return Problem(found[0].reason, " ".join(risk.message for risk in found))


async def server_info(client: Client, key: bytes | str) -> Mapping[str, Any]:
    """INFO of the server that holds `key`; empty if the user may not ask."""
    routing: dict[str, Any] = {}
    if isinstance(client, RedisCluster):
        await client.initialize()
        routing["target_nodes"] = client.get_node_from_key(key)  # type: ignore[arg-type]
    try:
        info: Mapping[str, Any] = await client.info(**routing)
    except ResponseError:
        return {}
    return info


def risks(info: Mapping[str, Any]) -> list[Problem]:
    """The worst first."""
    found = []
    policy = printable(str(info.get("maxmemory_policy", "noeviction")), 40)
    if policy != "noeviction":
        victims = (
            "expiring keys, such as idempotency keys" if policy.startswith("volatile") else "whole streams"
        )
        found.append(
            Problem(
                "EvictionEnabled",
                f"With maxmemory-policy {policy}, a full Redis deletes {victims}. Set it to noeviction.",
            )
        )
    if info.get("aof_enabled") == 0:
        found.append(
            Problem(
                "AppendOnlyFileOff",
                "Redis has no append-only file, so a restart loses all entries since its last snapshot. "
                "Set appendonly yes.",
            )
        )
    elif info.get("aof_last_write_status") == "err":
        found.append(
            Problem("AppendOnlyFileFailing", "Redis cannot write its append-only file. See its log.")
        )
    return found
