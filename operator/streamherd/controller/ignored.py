"""Saying what in a spec does not do what its author will have meant."""

import re
import time
from collections.abc import Sequence
from datetime import datetime

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import SHOWN_FOR, Status
from streamherd.api.text import printable
from streamherd.controller.context import Context
from streamherd.kube.inventory import Key
from streamherd.kube.paths import RESOURCES
from streamherd.policy.summary import ObservedStream

_PATTERN = re.compile(r"[*?]|\[\w-\w\]")


def unexpanded_pattern(streams: Sequence[ObservedStream]) -> Problem | None:
    """A key that has ever had an entry is meant as it is written."""
    for stream in streams:
        if _PATTERN.search(stream.name) and stream.snapshot.last_id == "0-0" and not stream.snapshot.delayed:
            return Problem(
                Reason.PATTERN_NOT_EXPANDED,
                f"Patterns are not expanded: the workers read the one key {printable(stream.name)}, "
                "which has never had an entry. List each stream in spec.streams.",
            )
    return None


class IgnoredScale:
    """Manifests often have replicas beside autoscaling, so only a change through /scale is remarked on.

    The warning lasts until the spec is next changed, or for an hour.
    """

    def __init__(self, context: Context, key: Key, status: Status) -> None:
        self._context, self._key = context, key
        self.replicas = status.ignored_replicas
        self._generation, self._scaled_at = 0, 0.0
        if (shown := status.condition("SpecIgnored")) and shown.reason == Reason.REPLICAS_IGNORED:
            self._generation = shown.observed_generation
            self._scaled_at = datetime.fromisoformat(shown.last_transition_time).timestamp()

    async def check(self, resource: StreamConsumerGroup) -> Problem | None:
        spec, generation = resource.spec, resource.metadata.generation
        if spec.autoscaling and self.replicas not in (None, spec.replicas) and await self._was_scaled():
            self._generation, self._scaled_at = generation, time.time()
        self.replicas = spec.replicas if spec.autoscaling else None
        if generation != self._generation or time.time() - self._scaled_at > SHOWN_FOR:
            return None
        return Problem(
            Reason.REPLICAS_IGNORED,
            f"Scaling to {spec.replicas} is ignored, because spec.autoscaling sets the size. Change its "
            "minReplicas or maxReplicas, or remove it. To stop the workers, use kubectl scg pause.",
        )

    async def _was_scaled(self) -> bool:
        async with self._context.api_slots:
            body = await self._context.api.get(RESOURCES.path(*self._key))
        managers = body["metadata"].get("managedFields", ()) if body else ()
        return any(each.get("subresource") == "scale" for each in managers)
