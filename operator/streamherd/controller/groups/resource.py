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

    def _new_state(self, *, known: bool) -> StreamState:
        return StreamState(self._context, self._key, Ownership(self.me, known=known, refused=self._refused))

    async def connect(self, spec: Spec, *, refresh: bool) -> ResolvedRedis:
        """Follow the spec and its Secrets to a client, keeping what is remembered of each stream."""
        resolved = await self._context.endpoints.resolve(self._key[0], spec.redis, refresh=refresh)
        if self._shared is None or self._shared.endpoint != resolved.endpoint:
            old, self._shared = self._shared, self._context.clients.acquire(resolved.endpoint)
            self._spec = None
            if old:
                await self._context.clients.release(old)
        if spec is not self._spec:
            self.groups = groups_of(spec, self._shared.client)
            server = hashlib.sha256(str(resolved.endpoint).encode()).hexdigest()[:12]
            kept = self._states if server == self.server else {}
            names = (stream.name for stream in spec.streams)
            self._states = {name: kept.get(name) or self._new_state(known=False) for name in names}
            self._spec, self.server = spec, server
        return resolved

    async def observe(self, spec: Spec) -> dict[str, Observation | Problem]:
        """For each stream, what was seen or what keeps us from it."""
        found: dict[str, Observation | Problem] = {}
        for stream, group in zip(spec.streams, self.groups, strict=True):
            state = self._states[stream.name]
            try:
                seen = await state.observe(spec, stream, group)
                found[stream.name] = state.ownership.obstacle(seen) or seen
            except Refusal as error:
                found[stream.name] = explain(error)
        return found

    async def reconcile(
        self, spec: Spec, observed: dict[str, Observation | Problem], *, suspended: bool, deadline: float
    ) -> Result:
        """A stream's problem is its own: the others are still recovered, though none is newly taken."""
        result, hindered = Result(), any(isinstance(seen, Problem) for seen in observed.values())
        for name, seen in observed.items():
            if isinstance(seen, Problem):
                result += Result(seen)
            elif self._states[name].ownership.known or not hindered:
                result += await self._states[name].reconcile(seen, suspended=suspended, deadline=deadline)
        if result.problem or not self._shared:
            return result
        wanted = spec.dead_letter.retention if spec.dead_letter else None
        trim = self._dead_letter_retention.plan(self.groups[0], wanted, "the dead letters")
        try:
            async with asyncio.timeout_at(deadline):
                result += warning("RedisNotDurable", await self._shared.durability(self.groups[0]))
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
                for group in self.groups:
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
        pairs = zip(self.groups, snapshots, strict=True)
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
