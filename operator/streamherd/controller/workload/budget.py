"""Keeps the workers' PodDisruptionBudget as the spec asks."""

from functools import partial

from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.plan import Action
from streamherd.controller.result import Result
from streamherd.kube import children
from streamherd.kube.paths import DISRUPTION_BUDGETS


class Budget:
    def __init__(self, context: Context) -> None:
        self._context, self._generation = context, 0

    def plan(self, resource: StreamConsumerGroup) -> Action | None:
        budget, generation = resource.spec.disruption_budget, resource.metadata.generation
        if generation == self._generation or (budget is None and generation == 1):
            return None
        return Action(partial(self._write, resource))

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
            elif mine:
                await api.patch(path, {"spec": {"maxUnavailable": budget.max_unavailable}})
            else:
                taken = f"A PodDisruptionBudget named {metadata.name} exists."
                raise Problem(Reason.NAME_TAKEN, f"{taken} Delete it, or drop disruptionBudget.")
        self._generation = metadata.generation
        return Result()
