"""The one kind of connection that every client uses."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from redis.asyncio import BlockingConnectionPool, Connection, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, ResponseError

from streamherd.policy.egress import is_ip_address
from streamherd.streams.endpoint import Endpoint
from streamherd.streams.tls import context_for

CONNECT_TIMEOUT = 3.0


def options_for(endpoint: Endpoint, socket_timeout: float | None) -> dict[str, Any]:
    return {
        "username": endpoint.username,
        "password": endpoint.password,
        "socket_timeout": socket_timeout,
        "socket_connect_timeout": min(CONNECT_TIMEOUT, socket_timeout or CONNECT_TIMEOUT),
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
        "driver_info": None,  # CLIENT SETINFO would cost a round trip and an ACL right.
    }


def server_client(endpoint: Endpoint, max_connections: int, socket_timeout: float | None) -> Redis:
    """For the one server at the endpoint's address."""
    pool = Pool(endpoint, max_connections, socket_timeout, host=endpoint.host, port=endpoint.port)
    return Redis.from_pool(pool)


class Pool(BlockingConnectionPool):
    def __init__(
        self, endpoint: Endpoint, max_connections: int, socket_timeout: float | None, **address: Any
    ) -> None:
        super().__init__(
            connection_class=GuardedConnection,
            endpoint=endpoint,
            db=endpoint.db,
            max_connections=max_connections,
            timeout=None,
            **options_for(endpoint, socket_timeout),
            **address,
        )


class GuardedConnection(Connection):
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
