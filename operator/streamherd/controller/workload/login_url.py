"""Kubernetes lets `env` win over `envFrom`, so our REDIS_URL may hide one that holds the password."""

import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress

from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.spec import RedisSpec, SecretKey
from streamherd.controller.context import Context
from streamherd.controller.redis.endpoints import ResolvedRedis
from streamherd.kube import children, environment
from streamherd.kube.inventory import Key
from streamherd.kube.paths import STATEFUL_SETS
from streamherd.policy.pods import WorkerState
from streamherd.policy.workers import ordinals_in

_CHECK_EVERY = 10.0
# The scheme, and what follows the password as far as any options, which are the worker's own business.
_WITH_PASSWORD = re.compile(r"(\w+://)[^/@]*:[^/]+@([^?#]+)")


class LoginUrl:
    """Finds a URL in the Secrets of `envFrom` that names the spec's Redis, with a password, to pass on.

    The choice is made again only if that restarts no working pod: with a new template, with no pods, or when
    one crashes.
    """

    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key
        self._chosen: SecretKey | None = None
        self._inputs: object = None
        self._due_at = -math.inf

    async def choose(self, resource: StreamConsumerGroup, redis: ResolvedRedis) -> SecretKey | None:
        spec, inventory = resource.spec, self._context.inventory
        inputs = (spec.template, spec.worker_container, spec.redis)
        changed = self._inputs not in (None, inputs)
        if not changed and time.monotonic() < self._due_at:
            return self._chosen
        hidden = children.hidden_urls(spec) if spec.redis.url and redis.endpoint.password else []
        if hidden and self._inputs is None:
            async with self._context.api_slots:
                live = await inventory.refresh(STATEFUL_SETS, self._key)
            self._chosen = environment.url_source(live["spec"]["template"]) if live else None
        self._inputs, self._due_at = inputs, time.monotonic() + _CHECK_EVERY
        if self._chosen not in hidden:
            self._chosen = None
        pods = inventory.pods(self._key)
        if changed or not pods or ordinals_in(WorkerState.CRASHING, pods, time.time()):
            with suppress(Problem):  # A Secret or a URL that cannot be read leaves the choice as it is.
                self._chosen = await self._find(spec.redis, redis, hidden)
        return self._chosen

    async def _find(
        self, spec: RedisSpec, redis: ResolvedRedis, hidden: Sequence[SecretKey]
    ) -> SecretKey | None:
        endpoints, namespace, ours = self._context.endpoints, self._key[0], redis.endpoint
        for source in hidden:
            if url := await endpoints.optional_value(namespace, source):
                if not (parts := _WITH_PASSWORD.match(url.strip())):
                    return None
                bare = spec.model_copy(update={"url": parts[1] + parts[2]})
                theirs = (await endpoints.resolve(namespace, bare)).endpoint
                return source if (theirs.address, theirs.db) == (ours.address, ours.db) else None
        return None
