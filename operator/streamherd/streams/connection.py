"""Clients for every topology, which all behave alike.

Replies are bytes in RESP2. A command is never sent twice: a repeated XADD would add a second entry, and
a repeated XREADGROUP would strand the first batch. A caller waits for a free connection.
"""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from redis.asyncio import BlockingConnectionPool, Connection, Redis
from redis.asyncio.cluster import ClusterNode, ClusterPipeline, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, MaxConnectionsError, RedisError, ResponseError
from redis.exceptions import ConnectionError as RedisConnectionError

from streamherd.api.problem import Problem
from streamherd.policy.egress import is_ip_address
from streamherd.streams.endpoint import Address, Endpoint, Sentinels
from streamherd.streams.errors import REDIS_ERRORS, explain
from streamherd.streams.tls import context_for

__all__ = ["REDIS_ERRORS", "Client", "connect", "explain"]

Client = Redis | RedisCluster

CONNECT_TIMEOUT = 3.0
SENTINEL_TIMEOUT = 1.0
"""Seconds for one Sentinel to answer before the next is asked."""
PRIMARY_RECHECK = 0.5
"""Seconds between questions to Sentinel while a client is in use.

After a failover the old primary goes on accepting writes, all doomed, until Sentinel demotes it some ten
seconds later. Waiting for an error would lose them.
"""


def connect(endpoint: Endpoint, *, max_connections: int = 8, socket_timeout: float | None = 5.0) -> Client:
    """Make a client, with at most `max_connections` to each server, or two more to a Cluster's nodes.

    Nothing is dialled until it is used. `socket_timeout` must exceed the longest blocking read.
    Close the client with `aclose()`.
    """
    if endpoint.tls:
        context_for(endpoint.tls)  # Bad PEM text is reported now, by name.
    options: dict[str, Any] = {
        "username": endpoint.username,
        "password": endpoint.password,
        "socket_timeout": socket_timeout,
        "socket_connect_timeout": min(CONNECT_TIMEOUT, socket_timeout or CONNECT_TIMEOUT),
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
        "driver_info": None,  # CLIENT SETINFO would cost a round trip and an ACL right.
    }
    if endpoint.cluster:
        return _WaitingCluster(endpoint, max_connections, options)
    options.update(endpoint=endpoint, db=endpoint.db, max_connections=max_connections, timeout=None)
    if endpoint.sentinels:
        return Redis.from_pool(_SentinelPool(_Primary(endpoint, endpoint.sentinels), **options))
    return Redis.from_pool(
        BlockingConnectionPool(
            connection_class=_Connection, host=endpoint.host, port=endpoint.port, **options
        )
    )


class _Connection(Connection):
    """Every socket to a Redis or a Sentinel is opened here, so none escapes the locator or TLS."""

    def __init__(self, *, endpoint: Endpoint, **options: Any) -> None:
        super().__init__(**options)
        self._endpoint = endpoint
        self._dialling = self.host

    async def _connect(self) -> None:
        locator = self._endpoint.locator
        # The address that was checked is the one dialled: a second look-up could answer differently.
        *others, last = await locator(self.host) if locator else [self.host]
        for address in others:
            with suppress(OSError):
                return await self._dial(address)
        return await self._dial(last)

    async def _dial(self, address: str) -> None:
        self._dialling = address
        await super()._connect()  # type: ignore[no-untyped-call]

    def _connection_arguments(self) -> Mapping[str, Any]:
        arguments: dict[str, Any] = {"host": self._dialling, "port": self.port}
        if tls := self._endpoint.tls:
            # Cluster and Sentinel announce pod addresses, which certificates seldom list.
            name = tls.server_name or (self._endpoint.host if is_ip_address(self.host) else self.host)
            arguments.update(ssl=context_for(tls), server_hostname=name.rstrip("."))
        return arguments

    async def _do_resp2_auth(self, auth_args: Any) -> None:
        try:
            await super()._do_resp2_auth(auth_args)
        except ResponseError:
            # A server that does not know AUTH quotes the password in its reply.
            raise AuthenticationError("The server refused AUTH") from None

    async def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*args, **options)
        except ResponseError as error:
            # Managed services fail over by moving a DNS name, and leave us attached to a replica.
            if "read only replica" in str(error):
                self.mark_for_reconnect()  # type: ignore[no-untyped-call]
            raise


class _Primary:
    """The primary's address, as the Sentinels last gave it."""

    def __init__(self, endpoint: Endpoint, sentinels: Sentinels) -> None:
        self._master = sentinels.master
        self._sentinels = [
            connect(
                Endpoint(
                    host=address.host,
                    port=address.port,
                    username=sentinels.username,
                    password=sentinels.password,
                    tls=endpoint.tls,
                    locator=endpoint.locator,
                ),
                max_connections=1,
                socket_timeout=SENTINEL_TIMEOUT,
            )
            for address in sentinels.addresses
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
            "SentinelMasterUnknown",
            f"No Sentinel knows a master named {self._master!r}. Check the name against SENTINEL MASTERS.",
        )

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
            await asyncio.wait([self._asking])
            self._asking = None
        for sentinel in self._sentinels:
            await sentinel.aclose()


class _SentinelPool(BlockingConnectionPool):
    """Points each connection at the present primary as it is handed out."""

    def __init__(self, primary: _Primary, **options: Any) -> None:
        super().__init__(connection_class=_Connection, **options)
        self._primary = primary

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


def _is_news(record: logging.LogRecord) -> bool:
    """redis-py would log this every second of an outage that our callers hear of, and report once."""
    return not record.getMessage().startswith("Topology refresh failed")


class _WaitingCluster(RedisCluster):
    """redis-py's Cluster client raises when a node's connections are all in use. This one queues, for each
    node apart, so that a shard which hangs holds up no command for another."""

    def __init__(self, endpoint: Endpoint, max_connections: int, options: Mapping[str, Any]) -> None:
        super().__init__(
            host=endpoint.host,
            port=endpoint.port,
            require_full_coverage=False,  # One shard's outage must not stop the groups on the others.
            dynamic_startup_nodes=False,  # The user's name outlives the nodes' addresses.
            max_connections=max_connections + 2,  # One for pipelines, one for reading the topology.
            **options,
        )
        connection_class: Any = partial(_Connection, endpoint=endpoint)
        self.connection_kwargs["connection_class"] = connection_class
        for node in self.startup_nodes:
            node.connection_class = connection_class
        logging.getLogger(RedisCluster.__module__).addFilter(_is_news)
        self.pipeline_turn = asyncio.Lock()
        self._new_turns = partial(asyncio.Semaphore, max_connections)
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        if self.get_default_node() is None:
            await self.initialize()  # Or the first commands go to nodes picked at random.
        return await super().execute_command(*args, **options)

    async def _determine_slot(self, command: str, *args: Any) -> int:
        if command == "XREADGROUP":
            # redis-py would first ask any node for the keys: a round trip more, to one that may be down.
            options = args[3:]  # After GROUP and the two names, which could be any word.
            at = next(n for n, word in enumerate(options) if word in ("STREAMS", b"STREAMS"))
            return self.keyslot(options[at + 1])
        return await super()._determine_slot(command, *args)

    async def _execute_command(self, target_node: ClusterNode, *args: Any, **options: Any) -> Any:
        async with self._turns.setdefault(target_node.name, self._new_turns()):
            while True:
                # Only a redirect can find a node full, and then the command has run nowhere.
                with suppress(MaxConnectionsError):
                    return await super()._execute_command(target_node, *args, **options)
                await asyncio.sleep(0.01)

    def pipeline(self, transaction: Any = None, shard_hint: Any = None) -> ClusterPipeline:
        return _WaitingPipeline(self, transaction)  # type: ignore[abstract]


class _WaitingPipeline(ClusterPipeline):
    """A pipeline may span all nodes, so they take turns at one further connection to each."""

    cluster_client: _WaitingCluster

    async def execute(self, raise_on_error: bool = True, allow_redirections: bool = True) -> list[Any]:
        async with self.cluster_client.pipeline_turn:
            return await super().execute(raise_on_error, allow_redirections)
