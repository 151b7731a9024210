"""What a Redis holds, found by looking round. Only the doctor has cause to."""

from contextlib import suppress

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, ResponseError

from streamherd.streams.client.connect import Client


async def streams_in(client: Client) -> list[bytes]:
    return sorted({key async for key in client.scan_iter(count=2000, _type="stream")})


async def groups_on(client: Client, stream: bytes) -> list[bytes]:
    """SCAN also finds the streams that this user may not read. They are passed over."""
    with suppress(NoPermissionError):
        if await client.type(stream) == b"stream":
            return [group["name"] for group in await client.xinfo_groups(stream)]
    return []


async def waiting_readers(client: Client, database: int) -> int:
    """Clients that are blocked in XREADGROUP on this database; 0 where that is not ours to know."""
    if isinstance(client, Redis):
        with suppress(ResponseError):
            return sum(
                each["cmd"] == "xreadgroup" and "b" in each["flags"] and each["db"] == str(database)
                for each in await client.client_list()
            )
    return 0
