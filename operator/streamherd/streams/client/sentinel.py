"""Following the primary that Sentinel names."""

import asyncio
import math
import time
from dataclasses import replace
from typing import Any

from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from streamherd.api.problem import Problem, Reason
from streamherd.streams.client.connection import Pool, server_client
from streamherd.streams.client.endpoint import Address, Endpoint, Sentinels
from streamherd.streams.client.errors import explain
from streamherd.streams.tasks import end

SENTINEL_TIMEOUT = 1.0
"""Seconds for one Sentinel to answer before the next is asked."""
PRIMARY_RECHECK = 0.5
"""Seconds between questions to Sentinel while a client is in use.

After a failover the old primary goes on accepting writes, all doomed, until Sentinel demotes it some ten
seconds later. Waiting for an error would lose them.
"""


class _Primary:
    """The primary's address, as the Sentinels last gave it."""

    def __init__(self, endpoint: Endpoint, sentinels: Sentinels) -> None:
        self._master = sentinels.master
        login = replace(endpoint, username=sentinels.username, password=sentinels.password, db=0)
        self._sentinels: list[Any] = [
            server_client(replace(login, host=host, port=port), 1, SENTINEL_TIMEOUT)
            for host, port in sentinels.addresses
        ]
        self._address: Address | None = None
        self._heard_at = -math.inf
        self._asking: asyncio.Task[Address | Problem] | None = None

    async def address(self) -> Address:
        """Answers from memory while it can, so that silent Sentinels neither stop nor slow the work."""
        age = time.monotonic() - self._heard_at
        if self._asking is None or (self._asking.done() and (self._address is None or age > PRIMARY_RECHECK)):
            self._asking = asyncio.create_task(self._ask())
            if age > 2 * PRIMARY_RECHECK:
                # After a quiet spell the memory is old, and worth a short wait.
                await asyncio.wait([self._asking], timeout=PRIMARY_RECHECK)
        if self._address:
            return self._address
        answer = await asyncio.shield(self._asking)
        if isinstance(answer, Problem):
            raise RedisConnectionError(answer.message) from answer
        return answer

    def doubt(self) -> None:
        """Ask another Sentinel next: one that is cut off from its peers goes on naming a dead primary."""
        self._sentinels.append(self._sentinels.pop(0))

    async def _ask(self) -> Address | Problem:
        failures = []
        try:
            for sentinel in list(self._sentinels):
                try:
                    match await sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._master):
                        case [bytes(host), bytes(port)]:
                            self._address = Address(host.decode().lower(), int(port))
                            return self._address
                except (RedisError, OSError, ValueError) as error:
                    failures.append(explain(error))
                self.doubt()
        finally:
            self._heard_at = time.monotonic()
        if len(failures) == len(self._sentinels):
            return Problem(failures[0].reason, f"No Sentinel answered. {failures[0].message}")
        return Problem(
            Reason.SENTINEL_MASTER_UNKNOWN,
            f"No Sentinel knows a master named {self._master!r}. Check the name against SENTINEL MASTERS.",
        )

    async def close(self) -> None:
        if self._asking:
            await end(self._asking)
            self._asking = None
        for sentinel in self._sentinels:
            await sentinel.aclose()


class SentinelPool(Pool):
    """Points each connection at the present primary as it is handed out."""

    def __init__(
        self, endpoint: Endpoint, sentinels: Sentinels, max_connections: int, socket_timeout: float | None
    ) -> None:
        super().__init__(endpoint, max_connections, socket_timeout)
        self._primary = _Primary(endpoint, sentinels)

    async def ensure_connection(self, connection: Any) -> None:
        address = await self._primary.address()
        if (connection.host, connection.port) != address:
            await connection.disconnect(nowait=True)
            connection.host, connection.port = address
        try:
            await super().ensure_connection(connection)
        except RedisError:
            self._primary.doubt()
            raise

    async def aclose(self) -> None:
        await self._primary.close()
        await super().aclose()
