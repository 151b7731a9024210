"""A Redis Cluster client that waits for a connection, as the others do."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from redis.asyncio.cluster import ClusterNode, ClusterPipeline, RedisCluster
from redis.exceptions import MaxConnectionsError

from streamherd.streams.client.connection import connection_class, options_for
from streamherd.streams.client.endpoint import Endpoint


def _is_news(record: logging.LogRecord) -> bool:
    """redis-py would log this every second of an outage that our callers hear of, and report once."""
    return not record.getMessage().startswith("Topology refresh failed")


class WaitingCluster(RedisCluster):
    """redis-py's Cluster client raises when a node's connections are all in use. This one queues, for each
    node apart, so that a shard which hangs holds up no command for another."""

    def __init__(self, endpoint: Endpoint, max_connections: int, socket_timeout: float | None) -> None:
        super().__init__(
            host=endpoint.host,
            port=endpoint.port,
            require_full_coverage=False,  # One shard's outage must not stop the groups on the others.
            dynamic_startup_nodes=False,  # The user's name outlives the nodes' addresses.
            max_connections=max_connections + 2,  # One for pipelines, one for reading the topology.
            ssl=bool(endpoint.tls),  # Should redis-py pass over our connection class.
            **options_for(socket_timeout),
        )
        self.connection_kwargs["connection_class"] = connection_class(endpoint)
        for node in self.startup_nodes:
            node.connection_class = connection_class(endpoint)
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

    cluster_client: WaitingCluster

    async def execute(self, raise_on_error: bool = True, allow_redirections: bool = True) -> list[Any]:
        async with self.cluster_client.pipeline_turn:
            return await super().execute(raise_on_error, allow_redirections)
