"""Keeps the workers' PodDisruptionBudget as the spec asks."""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.plan import Action
from streamherd.controller.result import Result, event
from streamherd.kube import children
from streamherd.kube.client import Json, KubeError
from streamherd.kube.paths import DISRUPTION_BUDGETS

# We may not watch budgets. So each is read in a pass that is made anyway, and less often among many groups.
_LEAST_GAP = 2.0
_READS_PER_SECOND = 4
_PATIENCE = 1.0


class Budget:
    def __init__(self, context: Context) -> None:
        self._context, self._generation = context, 0
        self._read_at = -math.inf

    def plan(self, resource: StreamConsumerGroup) -> Action | None:
        budget, generation = resource.spec.disruption_budget, resource.metadata.generation
        if generation != self._generation and (budget or generation > 1):
            return Action(partial(self._write, resource))
        gap = max(_LEAST_GAP, len(self._context.reports) / _READS_PER_SECOND)
        if budget and time.monotonic() - self._read_at >= gap:
            return Action(partial(self._repair, resource, budget.max_unavailable))
        return None

    async def _repair(self, resource: StreamConsumerGroup, max_unavailable: int) -> Result:
        self._read_at, metadata, intact = time.monotonic(), resource.metadata, True
        # A slow API server must not hold up the next pass, and with it recovery.
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_PATIENCE), self._context.api_slots:
                found = await self._context.api.get(
                    DISRUPTION_BUDGETS.path(metadata.namespace, metadata.name)
                )
            intact = _allowance(found) == max_unavailable
        if intact:
            return Result()
        self._generation = 0
        await self._write(resource)
        return event(Reason.DRIFT_REPAIRED, "Restored the PodDisruptionBudget.", warning=True)

    async def _write(self, resource: StreamConsumerGroup) -> Result:
        api, budget, metadata = self._context.api, resource.spec.disruption_budget, resource.metadata
        path = DISRUPTION_BUDGETS.path(metadata.namespace, metadata.name)
        async with self._context.api_slots:
            existing = await api.get(path)
            owners = existing["metadata"].get("ownerReferences", ()) if existing else ()
            mine = any(owner["uid"] == metadata.uid for owner in owners)
            if budget is None:
                if mine:
                    await api.request("DELETE", path)
            elif existing is None:
                wanted = children.disruption_budget(resource, budget.max_unavailable)
                await api.create(DISRUPTION_BUDGETS.path(metadata.namespace), wanted)
            elif not mine:
                taken = f"A PodDisruptionBudget named {metadata.name} exists."
                raise Problem(Reason.NAME_TAKEN, f"{taken} Delete it, or drop disruptionBudget.")
            elif _allowance(existing) != budget.max_unavailable:
                await api.patch(
                    path, {"spec": {"maxUnavailable": budget.max_unavailable, "minAvailable": None}}
                )
        self._generation, self._read_at = metadata.generation, time.monotonic()
        return Result()


def _allowance(budget: Json | None) -> object:
    return budget["spec"].get("maxUnavailable") if budget else None
