"""Real Redis deployments beyond one server: TLS under a private CA, a Sentinel set, and a Cluster."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import trustme
from redis import Redis, ResponseError
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from dev.redis_server import RedisServer
from dev.shell import free_port, wait_for

MakeServer = Callable[..., RedisServer]

# A primary otherwise waits five seconds for more replicas before it syncs the first.
_SYNC_AT_ONCE = ("--repl-diskless-sync-delay", 0)


def admin(server: RedisServer) -> Redis:
    """A client on the server's Unix socket, which works whatever its network and TLS settings."""
    return Redis.from_url(f"unix://{server.socket}", protocol=2, socket_timeout=30)


def command(server: RedisServer, *words: Any) -> Any:
    with admin(server) as client:
        return client.execute_command(*words)


class PrivateCA:
    """An authority, a client certificate, and a server certificate for `names`, as files in `directory`."""

    def __init__(self, directory: Path, *names: str) -> None:
        directory.mkdir(exist_ok=True)
        authority = trustme.CA()
        self.ca_file = directory / "ca.pem"
        self.certificate_file, self.key_file = directory / "client.pem", directory / "client.key"
        self._server_file = directory / "server.pem"
        client = authority.issue_cert("client.test")
        authority.cert_pem.write_to_path(self.ca_file)
        client.cert_chain_pems[0].write_to_path(self.certificate_file)
        client.private_key_pem.write_to_path(self.key_file)
        authority.issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(self._server_file)

    def server(self, *arguments: object, **options: Any) -> RedisServer:
        """A server that speaks only TLS, and demands a client certificate."""
        server = RedisServer(*arguments, **options)
        server.arguments += [
            *("--port", 0, "--tls-port", server.port, "--tls-ca-cert-file", self.ca_file),
            *("--tls-cert-file", self._server_file, "--tls-key-file", self._server_file),
            *("--tls-replication", "yes", "--tls-cluster", "yes"),
        ]
        return server


class _Deployment:
    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start(self) -> None:
        raise NotImplementedError

    def _run(self, server: RedisServer) -> RedisServer:
        self._stack.callback(server.close)
        return server.start()


class SentinelSet(_Deployment):
    """A primary, its replica and three Sentinels."""

    MASTER = "main"

    def __init__(self, make: MakeServer = RedisServer) -> None:
        self._make = make

    def _start(self) -> None:
        first = self._run(self._make(*_SYNC_AT_ONCE))
        second = self._run(self._make(*_SYNC_AT_ONCE, "--replicaof", first.host, first.port))
        self.servers = [first, second]
        wait_for(lambda: is_in_sync(second), "the replica to sync", interval=0.02)
        config = f"sentinel monitor {self.MASTER} {first.host} {first.port} 2\n"
        self.sentinels = [self._run(self._make("--sentinel", config=config)) for _ in range(3)]

    def primary(self) -> RedisServer:
        asked = next(sentinel for sentinel in self.sentinels if sentinel.process)
        _, port = command(asked, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.MASTER)
        return next(server for server in self.servers if server.port == int(port))

    def fail_over(self) -> None:
        """Promote the replica, and return once the first Sentinel that runs says so."""
        old, asked = self.primary(), next(sentinel for sentinel in self.sentinels if sentinel.process)

        def begun() -> bool:
            with suppress(ResponseError):  # Until it has met the replica.
                return bool(command(asked, "SENTINEL", "FAILOVER", self.MASTER))
            return False

        wait_for(begun, "Sentinel to begin a failover", interval=0.05)
        wait_for(lambda: self.primary() is not old, "the failover", interval=0.05)


class ShardedCluster(_Deployment):
    """Three primaries, with a replica each if asked."""

    def __init__(
        self,
        *arguments: object,
        replicas: bool = False,
        make: MakeServer = RedisServer,
        hosts: Sequence[str] = (),
    ) -> None:
        """`hosts` gives each server an address of its own."""
        self._arguments = ("--cluster-enabled", "yes", *_SYNC_AT_ONCE, *arguments)
        self._places = [{"host": host} for host in hosts] or [{}] * (6 if replicas else 3)
        self._make = make

    def _start(self) -> None:
        self.servers, buses = [], []
        for place in self._places:
            buses.append(free_port())
            server = self._make(*self._arguments, "--cluster-port", buses[-1], **place)
            server.arguments += ["--cluster-announce-ip", server.host]
            self.servers.append(self._run(server))
        self._ids = [command(server, "CLUSTER", "MYID") for server in self.servers]
        for number, server in enumerate(self.servers[:3]):
            first, beyond = (REDIS_CLUSTER_HASH_SLOTS * n // 3 for n in (number, number + 1))
            command(server, "CLUSTER", "ADDSLOTSRANGE", first, beyond - 1)
            command(server, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, server in enumerate(self.servers):
            for other, bus in zip(self.servers[:number], buses, strict=False):
                command(server, "CLUSTER", "MEET", other.host, other.port, bus)
        self.wait_until_whole()
        for replica, primary_id in zip(self.servers[3:], self._ids, strict=False):
            command(replica, "CLUSTER", "REPLICATE", primary_id)
        self.wait_until_whole()

    def wait_until_whole(self) -> None:
        """Until every server knows the others and serves, and every replica is in sync."""

        def whole(server: RedisServer) -> bool:
            nodes = command(server, "CLUSTER", "NODES").decode()
            known = all(node.decode() in nodes for node in self._ids) and "fail" not in nodes
            return known and b"cluster_state:ok" in command(server, "CLUSTER", "INFO") and is_in_sync(server)

        wait_for(lambda: all(map(whole, self.servers)), "the Redis Cluster to be whole", interval=0.05)

    def primaries(self) -> list[RedisServer]:
        return [
            server for server in self.servers if server.process and command(server, "ROLE")[0] == b"master"
        ]

    def owner(self, key: bytes) -> RedisServer:
        """The primary that serves a key's slot, in the view of the first server that runs."""
        slot, asked = key_slot(key), next(server for server in self.servers if server.process)
        ranges = command(asked, "CLUSTER", "SLOTS")
        node_id = next(primary[2] for first, last, primary, *_ in ranges if first <= slot <= last)
        return self.servers[self._ids.index(node_id)]

    def replica_of(self, primary: RedisServer) -> RedisServer:
        return next(
            server
            for server in self.servers
            if command(server, "ROLE")[:3] == [b"slave", primary.host.encode(), primary.port]
        )

    def move_slot(
        self, key: bytes, target: RedisServer, between_keys: Callable[[], object] = lambda: None
    ) -> None:
        """Move a key's slot, one key at a time, as `redis-cli --cluster reshard` does."""
        slot, source = key_slot(key), self.owner(key)
        source_id, target_id = (self._ids[self.servers.index(server)] for server in (source, target))
        command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := command(source, "CLUSTER", "GETKEYSINSLOT", slot, 1):
            command(source, "MIGRATE", target.host, target.port, "", 0, 30_000, "KEYS", *keys)
            between_keys()
        for server in dict.fromkeys([target, source, *self.primaries()]):
            command(server, "CLUSTER", "SETSLOT", slot, "NODE", target_id)


def is_in_sync(server: RedisServer) -> bool:
    """True also of a primary."""
    role = command(server, "ROLE")
    return bool(role[0] == b"master" or role[3] == b"connected")
