"""How each fault is brought about. A fault is counted only once it has really struck."""

import asyncio
import contextlib
import random
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from filelock import AsyncFileLock
from redis.exceptions import RedisError

from chaos.history import History, Strike
from chaos.limits import FULL_SPEED
from chaos.plan import CUT_NODE, GROUPS, Fault, Profile, Step
from chaos.processes import OPERATOR, PodProcess, Processes
from chaos.stage import Stage, stream_of
from chaos.traffic import Traffic
from dev.redis_server import RedisServer
from dev.redis_topologies import admin, command
from dev.shell import wait_for
from streamherd.kube.client import KubeError
from streamherd.kube.paths import PODS, RESOURCES

LONG_RECOVERY = 2000
# A read that was blocked as its worker froze may still be answered.
_LAST_READ = 0.6
PATIENCE = 120.0
"""Seconds for which a fault waits for its chance, as when no worker is left or the API server is down."""
_SIGNALS = {
    Fault.WORKER_KILLED: signal.SIGKILL,
    Fault.WORKER_TERMINATED: signal.SIGTERM,
    Fault.WORKER_OUT_OF_MEMORY: signal.SIGUSR1,
}


class NotNow(Exception):
    pass


class Faults:
    def __init__(
        self, stage: Stage, profile: Profile, history: History, traffic: Traffic, processes: Processes
    ):
        self._stage, self._profile, self._history = stage, profile, history
        self._traffic, self._processes = traffic, processes
        self._one_redis_fault, self._one_api_fault, self._one_operator_fault = (
            asyncio.Lock() for _ in range(3)
        )
        self._one_dependency_fault = {group: asyncio.Lock() for group in GROUPS}
        self._troubles: set[tuple[str, str]] = set()
        self._ways: dict[Fault, Callable[[Step, random.Random], Awaitable[None]]] = {
            Fault.WORKER_KILLED: self._kill,
            Fault.WORKER_FROZEN: self._freeze,
            Fault.WORKER_OUT_OF_MEMORY: self._kill,
            Fault.WORKER_TERMINATED: self._kill,
            Fault.WORKER_BROKEN: self._break_worker,
            Fault.DEPENDENCY_DOWN: self._trouble_dependency,
            Fault.THROTTLING: self._trouble_dependency,
            Fault.POD_DELETED: self._delete_pod,
            Fault.POD_FORCE_DELETED: self._delete_pod,
            Fault.ROLLOUT: self._roll_out,
            Fault.RESCALE: self._rescale,
            Fault.GHOST: self._leave_ghost,
            Fault.OPERATOR_KILLED: self._kill_operator,
            Fault.NODE_CUT_OFF: self._cut_node,
            Fault.API_SERVER_STOPPED: self._stop_api_server,
            Fault.REDIS_RESTARTED: self._restart_redis,
            Fault.REDIS_FAILED_OVER: self._fail_redis_over,
            Fault.REDIS_RESHARDED: self._reshard_redis,
            Fault.REDIS_OUT_OF_MEMORY: self._fill_redis,
        }

    async def strike(self, step: Step) -> None:
        await asyncio.sleep(step.at)
        chance, deadline = random.Random(step.seed), time.time() + PATIENCE
        while True:
            began = time.time()
            try:
                await self._ways[step.fault](step, chance)
            except (NotNow, KubeError, RedisError) as obstacle:
                if began > deadline:
                    self._history.missed.append(f"{step.fault}: {obstacle}")
                    return
                await asyncio.sleep(0.5)
            else:
                self._history.strikes.append(Strike(step.fault, step.group, began, time.time()))
                return

    # Workers

    async def _victim(self, step: Step, chance: random.Random) -> PodProcess:
        """A worker that is up and reading, and if possible in mid-batch."""
        held = await self._traffic.consumers(step.group)
        able = [
            process
            for process in self._processes.of(step.group)
            if not (process.frozen or process.doomed_by or (step.group, process.pod_uid) in self._troubles)
            and time.time() - process.handle.create_time() > 3
        ]
        if not able:
            raise NotNow("no worker is running")
        return chance.choice([process for process in able if held.get(process.pod)] or able)

    async def _kill(self, step: Step, chance: random.Random) -> None:
        victim = await self._victim(step, chance)
        victim.doomed_by = step.fault
        if not victim.send(_SIGNALS[step.fault]):
            raise NotNow("the worker had gone")
        try:
            await asyncio.wait_for(victim.ended.wait(), 30)
        except TimeoutError:
            raise NotNow("the worker lived on") from None

    async def _freeze(self, step: Step, chance: random.Random) -> None:
        """For less than a lease, or for longer than that and than ackTimeout."""
        victim = await self._victim(step, chance)
        victim.frozen = True
        if not victim.send(signal.SIGSTOP):
            raise NotNow("the worker had gone")
        try:
            await asyncio.sleep(_LAST_READ)
            await self._traffic.note_orphans(step.fault, step.group, victim.pod, victim.node)
            await asyncio.sleep(chance.choice([3, 26]))
        finally:
            victim.frozen = False
            victim.send(signal.SIGCONT)

    async def _delete_pod(self, step: Step, chance: random.Random) -> None:
        victim = await self._victim(step, chance)
        query = {"gracePeriodSeconds": 0} if step.fault is Fault.POD_FORCE_DELETED else None
        began = time.time()
        await self._stage.api.request("DELETE", PODS.path(self._stage.namespace, victim.pod), query=query)
        victim.doomed_by = step.fault
        if query:
            self._history.force_deleted[victim.pod_uid] = Strike(step.fault, step.group, began, time.time())

    async def _roll_out(self, step: Step, chance: random.Random) -> None:
        await self._patch(step, {"template": {"metadata": {"annotations": {"version": str(step.seed)}}}})

    async def _rescale(self, step: Step, chance: random.Random) -> None:
        resource = await self._stage.api.get(RESOURCES.path(self._stage.namespace, step.group))
        assert resource
        autoscaling, usual = resource["spec"].get("autoscaling"), self._profile.workers
        present = autoscaling["minReplicas"] if autoscaling else resource["spec"]["replicas"]
        size = chance.choice([n for n in range(usual - 1, usual + 3) if n != present])
        await self._patch(step, {"autoscaling": {"minReplicas": size}} if autoscaling else {"replicas": size})

    async def _patch(self, step: Step, spec: dict[str, Any]) -> None:
        await self._stage.api.patch(RESOURCES.path(self._stage.namespace, step.group), {"spec": spec})

    async def _leave_ghost(self, step: Step, chance: random.Random) -> None:
        consumer = f"old-deployment-{step.seed:x}"
        await self._plant(step, consumer, 100)
        await self._traffic.note_orphans(step.fault, step.group, consumer)

    async def _plant(self, step: Step, consumer: str, count: int) -> None:
        if not await self._traffic.plant(step.group, consumer, count):
            raise NotNow("Redis refused the entries")

    # The application

    def would_crash(self, process: PodProcess) -> bool:
        """Whether a trouble is under way that workers/by_hand.py does not survive."""
        fatal = {"claiming": [process.pod_uid], "plain": [process.pod_uid, "down"]}.get(process.role, [])
        return any((process.role, name) in self._troubles for name in fatal)

    async def _trouble(
        self, step: Step, name: str, is_over: Callable[[float], Awaitable[bool]], node: str = ""
    ) -> None:
        """Keep it up until `is_over`, which is given the seconds since a worker first met it."""
        ordered, met = time.time(), None
        self._troubles.add((step.group, name))
        try:
            async with self._traffic.trouble(step.group, name) as is_met:
                while time.time() < ordered + PATIENCE and not await is_over(time.time() - met if met else 0):
                    # Nothing fails or succeeds without entries, and the producer may have finished.
                    await self._traffic.add(step.group, 20)
                    await asyncio.sleep(0.25)
                    if not met and await is_met():
                        met = time.time()
        finally:
            self._troubles.discard((step.group, name))
        if not met:
            raise NotNow("no worker met it")
        # Nobody can know of a broken pod before it has failed.
        began = met if step.fault is Fault.WORKER_BROKEN else ordered
        self._history.troubles.append(Strike(step.fault, step.group, began, time.time(), node))

    async def _trouble_dependency(self, step: Step, chance: random.Random) -> None:
        """For longer than all of an entry's backoffs, so that it would use up the attempts if it cost any."""
        length = chance.uniform(10, 16)

        async def is_over(seconds: float) -> bool:
            return seconds > length

        async with self._one_dependency_fault[step.group]:
            await self._trouble(
                step, "down" if step.fault is Fault.DEPENDENCY_DOWN else "throttling", is_over
            )
            await self._traffic.add(step.group, 2 * FULL_SPEED)

    async def _break_worker(self, step: Step, chance: random.Random) -> None:
        """Every process of the pod fails every entry. Only a new pod is healthy."""
        victim = await self._victim(step, chance)

        async def is_deleted(_: float) -> bool:
            try:
                pod = await self._stage.api.get(PODS.path(self._stage.namespace, victim.pod), timeout=2)
            except KubeError:
                return False
            return (
                not pod or pod["metadata"]["uid"] != victim.pod_uid or "deletionTimestamp" in pod["metadata"]
            )

        await self._trouble(step, victim.pod_uid, is_deleted, victim.node)

    # Kubernetes

    async def _kill_operator(self, step: Step, chance: random.Random) -> None:
        """Give it a long recovery, and kill it once that is under way. Half the time its pod goes too."""
        consumer, stream = f"{step.group}-{chance.randrange(100, 999)}", stream_of(step.group)

        def kill_half_way(leader: PodProcess) -> bool:
            with admin(self._stage.redis.owner(stream)) as client:

                def held() -> int:
                    summary: Any = client.xpending(stream, step.group)
                    return sum(
                        row["pending"] for row in summary["consumers"] if row["name"] == consumer.encode()
                    )

                deadline = time.monotonic() + 5
                while held() == LONG_RECOVERY and time.monotonic() < deadline:
                    time.sleep(0.002)
                # It is stopped first, to see whether it really is half way.
                leader.send(signal.SIGSTOP)
                try:
                    return 0 < held() < LONG_RECOVERY and leader.send(signal.SIGKILL)
                finally:
                    leader.send(signal.SIGCONT)

        async with self._one_operator_fault:
            leader = await self._leader()
            await self._plant(step, consumer, LONG_RECOVERY)
            if not await asyncio.to_thread(kill_half_way, leader):
                raise NotNow("the operator was not caught half way")
            await self._traffic.note_orphans(step.fault, step.group, consumer)
            if chance.random() < 0.5:
                with contextlib.suppress(KubeError):
                    pod = PODS.path(self._stage.operator_namespace, leader.pod)
                    await self._stage.api.request("DELETE", pod, query={"gracePeriodSeconds": 0})

    async def _leader(self) -> PodProcess:
        """The one that renews the Lease next, since a dead leader's name stays on it for a while."""
        before = await self._stage.lease()
        for _ in range(300):
            lease = await self._stage.lease()
            for process in self._processes.of(OPERATOR):
                if lease != before and lease.get("holderIdentity") == process.pod:
                    return process
            await asyncio.sleep(0.2)
        raise NotNow("no operator leads")

    async def _cut_node(self, step: Step, chance: random.Random) -> None:
        self._stage.cluster.cut(CUT_NODE)
        try:
            noted = set()
            # Twice, since a process that started just before the cut is only found a moment later.
            for pause in (2, self._profile.node_cut_for - 2):
                for process in self._processes.of():
                    if process.node == CUT_NODE and process.role != OPERATOR and process.pod not in noted:
                        noted.add(process.pod)
                        await self._traffic.note_orphans(step.fault, process.role, process.pod, process.node)
                await asyncio.sleep(pause)
        finally:
            self._stage.cluster.heal(CUT_NODE)

    async def _stop_api_server(self, step: Step, chance: random.Random) -> None:
        # Runs may share a cluster.
        async with self._one_api_fault, AsyncFileLock(self._stage.cluster.directory / "api-fault.lock"):
            await asyncio.to_thread(self._stage.cluster.stop_api_server)
            try:
                await asyncio.sleep(chance.uniform(2, 14))
            finally:
                await asyncio.to_thread(self._stage.cluster.start_api_server)
            back_at, before = time.time(), await self._stage.lease()
            while await self._stage.lease() == before:
                if time.time() > back_at + PATIENCE:
                    raise NotNow("no operator came back to the Lease")
                await asyncio.sleep(0.2)
            self._history.leaderless.append(time.time() - back_at)

    # Redis

    @contextlib.asynccontextmanager
    async def _primary(self, step: Step) -> AsyncIterator[RedisServer]:
        """The primary of the step's stream, in a whole Cluster. The block's end is the outage's."""
        redis = self._stage.redis
        async with self._one_redis_fault:
            await asyncio.to_thread(redis.wait_until_whole)
            primary, began = redis.owner(stream_of(step.group)), time.time()
            affected = [group for group in GROUPS if redis.owner(stream_of(group)) is primary]
            yield primary
            self._history.outages += [Strike(step.fault, group, began, time.time()) for group in affected]

    async def _restart_redis(self, step: Step, chance: random.Random) -> None:
        async with self._primary(step) as primary:
            await asyncio.to_thread(primary.restart, kill=True)

    async def _fail_redis_over(self, step: Step, chance: random.Random) -> None:
        redis = self._stage.redis

        def fail_over(primary: RedisServer) -> None:
            replica = redis.replica_of(primary)
            assert replica.process
            # The replica misses the last moments, so that the failover really does undo writes.
            replica.process.send_signal(signal.SIGSTOP)
            try:
                command(primary, "CLIENT", "KILL", "TYPE", "replica")
                time.sleep(0.3)
                primary.stop(kill=True)
            finally:
                replica.process.send_signal(signal.SIGCONT)
            wait_for(lambda: replica in redis.primaries(), "the replica to take over", interval=0.1)
            primary.start()

        async with self._primary(step) as primary:
            await asyncio.to_thread(fail_over, primary)

    async def _reshard_redis(self, step: Step, chance: random.Random) -> None:
        redis = self._stage.redis
        async with self._primary(step) as primary:
            target = chance.choice([server for server in redis.primaries() if server is not primary])
            # The pause keeps the slot's keys split between two servers for a while.
            await asyncio.to_thread(redis.move_slot, stream_of(step.group), target, lambda: time.sleep(0.2))

    async def _fill_redis(self, step: Step, chance: random.Random) -> None:
        async with self._primary(step) as primary:
            command(primary, "CONFIG", "SET", "maxmemory", 1)
            try:
                await asyncio.sleep(chance.uniform(2, 7))
            finally:
                command(primary, "CONFIG", "SET", "maxmemory", 0)
