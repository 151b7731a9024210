"""Clients for every topology, which all behave alike.

Replies are bytes in RESP2. A command is never sent twice: a repeated XADD would add a second entry, and
a repeated XREADGROUP would strand the first batch. A caller waits for a free connection.
"""

from redis.asyncio import Redis
from redis.asyncio.cluster import RedisCluster

from streamherd.streams.client.cluster import WaitingCluster
from streamherd.streams.client.connection import server_client
from streamherd.streams.client.endpoint import Endpoint
from streamherd.streams.client.sentinel import SentinelPool
from streamherd.streams.client.tls import context_for

Client = Redis | RedisCluster


def connect(endpoint: Endpoint, *, max_connections: int = 8, socket_timeout: float | None = 5.0) -> Client:
    """Make a client, with at most `max_connections` to each server, or two more to a Cluster's nodes.

    Nothing is dialled until it is used. `socket_timeout` must exceed the longest blocking read.
    A large command or reply may take longer, for as long as it keeps moving.
    Close the client with `aclose()`.
    """
    if endpoint.tls:
        context_for(endpoint.tls)  # Bad PEM text is reported now, by name.
    if endpoint.cluster:
        return WaitingCluster(endpoint, max_connections, socket_timeout)
    if endpoint.sentinels:
        return Redis.from_pool(SentinelPool(endpoint, endpoint.sentinels, max_connections, socket_timeout))
    return server_client(endpoint, max_connections, socket_timeout)
