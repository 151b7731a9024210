"""The one kind of connection that every client uses. It overrides only public methods of redis-py."""

import asyncio
from functools import partial
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Connection, Redis, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from streamherd.api.problem import Problem, Reason
from streamherd.policy.egress import is_ip_address
from streamherd.streams.client.endpoint import Endpoint
from streamherd.streams.client.replies import PROGRESS, ReplyParser
from streamherd.streams.client.tls import NamedContext

CONNECT_TIMEOUT = 3.0


def options_for(socket_timeout: float | None) -> dict[str, Any]:
    """Without credentials: redis-py cannot send what it does not have over a socket that we did not check."""
    return {
        "socket_timeout": socket_timeout,
        "socket_connect_timeout": min(CONNECT_TIMEOUT, socket_timeout or CONNECT_TIMEOUT),
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
        "driver_info": None,  # CLIENT SETINFO would cost a round trip and an ACL right.
    }


def connection_class(endpoint: Endpoint) -> Any:
    return partial(_GuardedTlsConnection if endpoint.tls else _GuardedConnection, endpoint=endpoint)


def server_client(endpoint: Endpoint, max_connections: int, socket_timeout: float | None) -> Redis:
    """For the one server at the endpoint's address."""
    return Redis.from_pool(Pool(endpoint, max_connections, socket_timeout))


class Pool(BlockingConnectionPool):
    def __init__(self, endpoint: Endpoint, max_connections: int, socket_timeout: float | None) -> None:
        options: dict[str, Any] = {"host": endpoint.host, "port": endpoint.port, "timeout": None}
        options |= options_for(socket_timeout)
        super().__init__(max_connections, connection_class=connection_class(endpoint), **options)


class _GuardedConnection(Connection):
    """Every socket to a Redis or a Sentinel is opened here. One that escapes the locator or TLS is closed."""

    def __init__(self, *, endpoint: Endpoint, **options: Any) -> None:
        # redis-py's timeout is for a whole command or reply, however large and however slow the network.
        self.stall_timeout: float | None = options["socket_timeout"]
        options |= {"socket_timeout": None, "parser_class": ReplyParser}
        super().__init__(**options, redis_connect_func=self._log_in)
        self._endpoint = endpoint
        self._dialling = False
        self._tls: NamedContext | None = None

    async def connect_check_health(self, *args: Any, **options: Any) -> None:
        if self.is_connected:
            return
        name, locator = self.host, self._endpoint.locator
        try:
            addresses = await locator(name) if locator else [name]
            for address in addresses:
                self._aim(address, name)
                try:
                    await super().connect_check_health(*args, **options)
                    return
                except (exceptions.ConnectionError, exceptions.TimeoutError) as error:
                    if address == addresses[-1] or isinstance(error, exceptions.AuthenticationError):
                        raise
        except Problem as problem:
            raise exceptions.ConnectionError(problem.message) from problem
        finally:
            self.host, self._dialling = name, False

    def _aim(self, address: str, name: str) -> None:
        # The address that was checked is the one dialled: a second look-up could answer differently.
        self.host, self._dialling = address, True
        if isinstance(self, SSLConnection) and (tls := self._endpoint.tls):
            # Cluster and Sentinel announce pod addresses, which certificates seldom list.
            name = tls.server_name or (self._endpoint.host if is_ip_address(name) else name)
            self._tls = self.ssl_context.context = NamedContext.of(tls, name.rstrip("."))

    async def _log_in(self, _: object) -> None:
        if not self._dialling or (self._endpoint.tls and not (self._tls and self._tls.used)):
            message = "This version of redis-py connects without our TLS and address checks. Install another."
            raise exceptions.ConnectionError(message) from Problem(Reason.REDIS_TLS_FAILED, message)
        await self.on_connect()
        username, password = self._endpoint.username, self._endpoint.password
        if username or password:
            await self.send_command("AUTH", *filter(None, [username]), password or "")
            try:
                await self.read_response()
            except exceptions.ResponseError:
                # A server that does not know AUTH quotes the password in its reply.
                raise exceptions.AuthenticationError("The server refused AUTH") from None
        if self._endpoint.db:
            await self.send_command("SELECT", self._endpoint.db)
            await self.read_response()

    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        await self.connect_check_health(check_health=False)
        data = command if isinstance(command, bytes) else b"".join(command)
        for start in range(0, len(data), PROGRESS):
            if not self.is_connected:
                # redis-py would connect again, and Redis would take the rest of a payload for commands.
                raise exceptions.ConnectionError("The connection was closed during a command.")
            try:
                async with asyncio.timeout(self.stall_timeout):
                    await super().send_packed_command(data[start : start + PROGRESS], check_health=False)
            except TimeoutError:
                raise exceptions.TimeoutError("Timeout writing to socket") from None

    async def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*args, **options)
        except exceptions.ResponseError as error:
            # Managed services fail over by moving a DNS name, and leave us attached to a replica.
            if "read only replica" in str(error):
                self.mark_for_reconnect()  # type: ignore[no-untyped-call]
            raise


class _GuardedTlsConnection(_GuardedConnection, SSLConnection):
    pass
