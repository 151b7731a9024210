"""The Redis side of one resource: all its streams, over one link."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from redis.exceptions import ResponseError

from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.spec import Spec, Stream
from streamherd.api.status import Status
from streamherd.api.text import entries, printable
from streamherd.controller.context import Context
from streamherd.controller.courier import Courier
from streamherd.controller.endpoints import ResolvedRedis
from streamherd.controller.findings import Findings
from streamherd.controller.groups import groups_of
from streamherd.controller.keeper import Keeper
from streamherd.controller.links import Link
from streamherd.controller.recoverer import Recoverer
from streamherd.controller.trimmer import Trimmer
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key
from streamherd.policy import narration, ownership
from streamherd.policy.summary import StreamFigures
from streamherd.streams import retention
from streamherd.streams.endpoint import Endpoint
from streamherd.streams.errors import REDIS_ERRORS, explain
from streamherd.streams.pulse import Rest

# Should the operator stop, drained workers go back to work after this long.
_DRAIN_LIFETIME = 10.0


@dataclass(frozen=True, slots=True)
class _Crew:
    """Those who look after one stream."""

    keeper: Keeper
    recoverer: Recoverer
    courier: Courier
    trimmer: Trimmer


def _server_id(endpoint: Endpoint) -> str:
    return hashlib.sha256(str(endpoint).encode()).hexdigest()[:12]


class Herd:
    def __init__(self, context: Context, key: Key, me: ownership.Owner, status: Status) -> None:
        self._context = context
        self._key = key
        self._me = me
        self._link: Link | None = None
        self._spec: Spec | None = None
        self._crews: dict[str, _Crew] = {}
        self._dead_letter_trimmer = Trimmer(retention.trim_dead_letters)
        self._resting: Sequence[Rest] = ()
        self._draining = False
        self._refused = any(condition.reason == ownership.REFUSED for condition in status.conditions)
        self.server = status.server
        self._known = {stream.name for stream in status.streams or ()}
        self.figures: list[StreamFigures] = []
        """Of the streams that the latest pass saw whole."""

    @property
    def keepers(self) -> list[Keeper]:
        return [crew.keeper for crew in self._crews.values()]

    @property
    def known(self) -> set[str]:
        """The streams whose group this resource has had on `server`."""
        return {keeper.name for keeper in self.keepers if keeper.known} if self._crews else self._known

    @property
    def strangers(self) -> set[bytes]:
        return {name for crew in self._crews.values() for name in crew.recoverer.strangers}

    async def connect(self, spec: Spec, *, refresh: bool) -> ResolvedRedis:
        """Follow the spec and its Secrets to a link, keeping what is remembered of each stream."""
        resolved = await self._context.endpoints.resolve(self._key[0], spec.redis, refresh=refresh)
        if self._link is None or self._link.endpoint != resolved.endpoint:
            old, self._link, self._spec = self._link, self._context.links.acquire(resolved.endpoint), None
            if old:
                await self._context.links.release(old)
        if spec is not self._spec:
            self._assign_crews(spec, self._link)
        return resolved

    def _assign_crews(self, spec: Spec, link: Link) -> None:
        groups = groups_of(spec, link.client)
        if self.server != _server_id(link.endpoint):
            self.server, self._known, self._crews = _server_id(link.endpoint), set(), {}
        crews = {}
        for stream, group in zip(spec.streams, groups, strict=True):
            if crew := self._crews.get(stream.name):
                crew.keeper.group = group
            else:
                keeper = Keeper(
                    stream.name, group, self._me, known=stream.name in self._known, refused=self._refused
                )
                recoverer = Recoverer(self._context, self._key, keeper)
                crew = _Crew(keeper, recoverer, Courier(keeper), Trimmer(retention.trim))
            crews[stream.name] = crew
        self._spec, self._crews, self._known = spec, crews, set()

    async def tend(
        self, resource: StreamConsumerGroup, findings: Findings, *, replicas: int, worker_ready: bool
    ) -> None:
        """One pass over every stream. A stream's problem is its own: the others are still recovered."""
        spec = resource.spec
        self.figures = []
        obstacles = {keeper.name: await _obstacle(keeper, spec) for keeper in self.keepers}
        for stream in spec.streams:
            crew = self._crews[stream.name]
            try:
                if obstacle := obstacles[stream.name]:
                    raise obstacle
                if resource.suspended:
                    await self._foresee(spec, crew, findings, replicas, worker_ready)
                elif crew.keeper.known or not any(obstacles.values()):
                    await self._tend_stream(spec, stream, crew, findings, replicas, worker_ready)
                else:
                    continue  # A resource that cannot start takes nothing.
                await crew.keeper.measure()
                self.figures.append(_figures(crew))
            except Problem as problem:
                findings.fail(problem)
            except REDIS_ERRORS as error:
                crew.keeper.lose_touch()
                findings.fail(explain(error))
        if self._link and not findings.problem:
            findings.warn("RedisNotDurable", await self._link.durability(self.keepers[0].group.keys.stream))
            if not resource.suspended:
                wanted = spec.dead_letter.retention if spec.dead_letter else None
                await self._dead_letter_trimmer.run(self.keepers[0].group, wanted, findings)

    async def _tend_stream(
        self, spec: Spec, stream: Stream, crew: _Crew, findings: Findings, replicas: int, worker_ready: bool
    ) -> None:
        await crew.keeper.adopt(spec.start_from, findings)
        try:
            if await crew.recoverer.recover(spec, replicas, findings):
                await crew.keeper.look()
        except KubeError as error:
            raise Problem(
                "KubernetesUnreachable", f"Recovery is on hold: pods cannot be read. {error}"
            ) from error
        await crew.courier.move_on(spec, findings, worker_ready=worker_ready)
        await crew.trimmer.run(crew.keeper.group, stream.retention, findings)

    async def _foresee(
        self, spec: Spec, crew: _Crew, findings: Findings, replicas: int, worker_ready: bool
    ) -> None:
        keeper, view, stream = crew.keeper, crew.keeper.view, printable(crew.keeper.name)
        if keeper.owns and view.managed:
            await keeper.renew()
        if view.cursor is None:
            findings.would_do.append(f"Make the group on {stream}.")
            return
        plan = crew.recoverer.plan(spec, replicas)
        pending = {consumer.name: consumer.pending for consumer in view.consumers}
        if counts := +Counter({order: pending.get(order.consumer, 0) for order in plan.releases}):
            findings.would_do.append(f"Release up to {narration.releases(counts, keeper.name)}.")
        if ghosts := pending.keys() & plan.deletions:
            findings.would_do.append(f"Delete {narration.consumers(ghosts, keeper.name)}.")
        crew.courier.decide(spec, findings, worker_ready=worker_ready)
        if crew.courier.redelivery.requeue:
            findings.would_do.append(f"Add {entries(view.released)} to {stream} again.")
        if view.condemned:
            findings.would_do.append(f"Dead-letter {entries(view.condemned)} of {stream}.")

    def lose_touch(self) -> None:
        self.figures = []
        for keeper in self.keepers:
            keeper.lose_touch()

    async def drain(self, pods: Sequence[str]) -> None:
        """Tell the library workers in these pods to stop fetching, and any others to go on."""
        if not any(keeper.view.leases for keeper in self.keepers):
            return
        if pods or self._draining:
            for keeper in self.keepers:
                await keeper.group.set_draining(map(str.encode, pods), _DRAIN_LIFETIME)
        self._draining = bool(pods)

    def rest(self, wake: Callable[[], None]) -> bool:
        """If there is nothing to do on any stream, leave them to the link's pulse, and say so."""
        keepers = self.keepers
        if not self._link or not all(keeper.owns and keeper.view.is_idle for keeper in keepers):
            return False
        self._resting = [Rest.of(keeper.group.keys, bytes(self._me), keeper.view) for keeper in keepers]
        self._link.rest(self._resting, wake)
        return True

    def rise(self) -> None:
        if self._link:
            self._link.rise(self._resting)
        self._resting = ()

    async def close(self) -> None:
        self.rise()
        link, self._link = self._link, None
        if link:
            await self._context.links.release(link)


async def _obstacle(keeper: Keeper, spec: Spec) -> Problem | None:
    try:
        await keeper.look()
    except ResponseError as error:
        return explain(error)
    return keeper.obstacle(spec.start_from)


def _figures(crew: _Crew) -> StreamFigures:
    keeper = crew.keeper
    return StreamFigures(
        name=keeper.name,
        view=keeper.view,
        undelivered=keeper.undelivered,
        added=keeper.added,
        takeable=crew.courier.redelivery.takeable,
        trim_blocked_by=crew.trimmer.blocked_by,
    )
