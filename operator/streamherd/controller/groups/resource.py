"""The Redis side of one resource: all its streams, over one client."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress

from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import Spec
from streamherd.api.status import Status
from streamherd.controller.context import Context
from streamherd.controller.groups.from_spec import groups_of
from streamherd.controller.groups.left_behind import Leftovers
from streamherd.controller.groups.observation import Observation
from streamherd.controller.groups.ownership import Ownership
from streamherd.controller.groups.retention import StreamRetention
from streamherd.controller.groups.stream import StreamState
from streamherd.controller.plan import Action, carry_out
from streamherd.controller.redis.endpoints import ResolvedRedis
from streamherd.controller.redis.pool import SharedClient
from streamherd.controller.result import Result, warning
from streamherd.kube.inventory import Key
from streamherd.policy.ownership import Owner
from streamherd.policy.summary import ObservedStream
from streamherd.streams import retention
from streamherd.streams.client.errors import REDIS_ERRORS, Refusal, explain
from streamherd.streams.group import Group
from streamherd.streams.idle_poll import IdleGroup

# Should the operator stop, drained workers go back to work after this long.
_DRAIN_LIFETIME = 10.0


class ResourceGroups:
    def __init__(self, context: Context, key: Key, uid: str, status: Status) -> None:
        self._context, self._key = context, key
        self.me = Owner(context.cluster_id, *key, uid)
        self.server = status.server
        self.groups: list[Group] = []
        self.leftovers = Leftovers(status, bytes(self.me))
        self._in_use: dict[str, Group] = {}
        self._waiting: set[str] = set()
        self.obstacle: Problem | None = None
        """Why a stream that was added cannot be read yet. The workers go on without it."""
        self._shared: SharedClient | None = None
        self._spec: Spec | None = None
        self._refused = any(each.reason == Reason.GROUP_OWNED_ELSEWHERE for each in status.conditions)
        self._states = {stream.name: self._new_state(known=True) for stream in status.streams or ()}
        self._dead_letter_retention = StreamRetention(retention.trim_dead_letters)
        self._idle: Sequence[IdleGroup] = ()
        self._draining = False

    @property
    def known(self) -> set[str]:
        """The streams whose group this resource has had on `server`."""
        return {name for name, state in self._states.items() if state.ownership.known}

    @property
    def in_use(self) -> list[str]:
        """The spec's streams, less any that wait because of `obstacle`."""
        return list(self._in_use)

    def _new_state(self, *, known: bool) -> StreamState:
        return StreamState(self._context, self._key, Ownership(self.me, known=known, refused=self._refused))

    def follow_streams(self, spec: Spec) -> None:
        """Forget the streams that the spec no longer names, but not what they have left."""
        self.obstacle, names = None, [stream.name for stream in spec.streams]
        self.leftovers.leave_streams(self.known.difference(names), self.server or "")
        self._states = {name: self._states.get(name) or self._new_state(known=False) for name in names}

    async def connect(self, spec: Spec, *, refresh: bool) -> ResolvedRedis:
        """Follow the spec and its Secrets to a client, keeping what is remembered of each stream."""
        resolved = await self._context.endpoints.resolve(self._key[0], spec.redis, refresh=refresh)
        if self._shared is None or self._shared.endpoint != resolved.endpoint:
            self._follow_server(str(resolved.endpoint))
            old, self._shared = self._shared, self._context.clients.acquire(resolved.endpoint)
            self._spec = None
            if old:
                await self._context.clients.release(old)
        if spec is not self._spec:
            self.groups, self._spec = groups_of(spec, self._shared.client, self._waiting), spec
        return resolved

    def _follow_server(self, address: str) -> None:
        server = hashlib.sha256(address.encode()).hexdigest()[:12]
        if self.server and server != self.server:
            self.leftovers.leave_streams(self.known, self.server)
            self.leftovers.leave_server(self.server, str(self._shared.endpoint) if self._shared else None)
            self._states = {name: self._new_state(known=False) for name in self._states}
        self.server = server

    async def observe(self, spec: Spec) -> dict[str, Observation | Problem]:
        """For each stream, what was seen or what keeps us from it."""
        found: dict[str, Observation | Problem] = {}
        for stream, group in zip(spec.streams, self.groups, strict=True):
            state = self._states[stream.name]
            try:
                first_look = not state.ownership.known
                seen = await state.observe(spec, stream, group)
                if first_look:
                    self.leftovers.found(stream.name, seen.snapshot)
                found[stream.name] = state.ownership.obstacle(seen) or seen
            except Refusal as error:
                found[stream.name] = explain(error)
        return found

    async def reconcile(
        self, spec: Spec, observed: dict[str, Observation | Problem], *, suspended: bool, deadline: float
    ) -> Result:
        """A stream's problem is its own. But a resource that has no group yet takes all or none."""
        result, known, self._in_use = Result(), self.known, {}
        hindered = not known and any(isinstance(seen, Problem) for seen in observed.values())
        for (name, seen), group in zip(observed.items(), self.groups, strict=True):
            if isinstance(seen, Problem) and known and name not in known:
                self.obstacle = self.obstacle or seen
                continue
            self._in_use[name] = group
            if isinstance(seen, Problem):
                result += Result(seen)
            elif not hindered:
                result += await self._states[name].reconcile(seen, suspended=suspended, deadline=deadline)
        if (waiting := observed.keys() - self._in_use.keys()) != self._waiting:
            self._waiting, self._spec = waiting, None  # The next pass makes the groups afresh.
        self.leftovers.remember(result.streams)
        if result.problem or not self._shared or not self.server:
            return result
        # The rule for the dead letters is kept under a stream's name, which must not change with the order.
        group = max(self._in_use.values(), key=lambda each: each.keys.owns_dead_letters)
        wanted = spec.dead_letter.retention if spec.dead_letter else None
        trim = self._dead_letter_retention.plan(group, wanted, "the dead letters")
        try:
            async with asyncio.timeout_at(deadline):
                result += await self.leftovers.count(
                    self._shared.client, self.server, spec.group, self._in_use
                )
                result += warning("RedisNotDurable", await self._shared.durability(group))
                result += await carry_out(trim, suspended=suspended)
                return result + self._dead_letter_retention.report()
        except REDIS_ERRORS as error:
            return result + Result(explain(error))

    def lose_touch(self) -> None:
        for state in self._states.values():
            state.lose_touch()

    def plan_draining(self, streams: Sequence[ObservedStream], pods: Sequence[str]) -> Action | None:
        """Tell the library workers in these pods to stop fetching, and any others to go on."""

        async def drain() -> Result:
            with suppress(*REDIS_ERRORS):  # The next pass reports it if Redis stays away.
                for group in self._in_use.values():
                    await group.set_draining(map(str.encode, pods), _DRAIN_LIFETIME)
                self._draining = bool(pods)
            return Result()

        leased = any(stream.snapshot.leases for stream in streams)
        return Action(drain) if leased and (pods or self._draining) else None

    def watch_idle(self, streams: Sequence[ObservedStream], wake: Callable[[], None]) -> bool:
        """If there is nothing to do on any stream, leave them to the idle poll, and say so."""
        me, snapshots = bytes(self.me), [stream.snapshot for stream in streams]
        if not self._shared or not all(each.owner == me and each.is_idle for each in snapshots):
            return False
        pairs = zip(self._in_use.values(), snapshots, strict=True)
        self._idle = [IdleGroup.of(group.keys, me, snapshot) for group, snapshot in pairs]
        self._shared.watch(self._idle, wake)
        return True

    def unwatch(self) -> None:
        if self._shared:
            self._shared.unwatch(self._idle)
        self._idle = ()

    async def close(self) -> None:
        self.unwatch()
        shared, self._shared = self._shared, None
        if shared:
            await self._context.clients.release(shared)
