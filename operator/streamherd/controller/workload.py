"""The Kubernetes side of one resource: keeps its StatefulSet as wanted, and says why it has no pods."""

import json
import math
import re
import time

from streamherd.api import names
from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.findings import Findings
from streamherd.kube import children
from streamherd.kube.client import Json, KubeError
from streamherd.kube.events import Event
from streamherd.kube.inventory import Key, StatefulSet
from streamherd.kube.paths import DISRUPTION_BUDGETS, EVENTS, STATEFUL_SETS
from streamherd.kube.pods import epoch

_REJECTIONS = (400, 403, 422)
_RETRY_REJECTED_AFTER = 10.0
# A refused patch is quoted whole, ahead of the cause.
_QUOTED_OBJECT = re.compile(r' *"" is invalid: patch: Invalid value: "(?:[^"\\]|\\.)*": ')
# Pods that are missing for this long are probably being refused.
_POD_PATIENCE = 2.0
_NUDGE_EVERY = 10.0
_NUDGE_ANNOTATION = f"{names.API_GROUP}/retried-at"


class Workload:
    """The spec is replaced whole, not applied: server-side apply would leave the fields that others added.

    A pod template comes as JSON text, which is far smaller to keep and quicker to compare.
    """

    def __init__(self, context: Context, key: Key) -> None:
        self._context = context
        self._key = key
        self._written: tuple[str, str, int] | None = None
        """The template, and the UID and generation that writing it led to."""
        self._rejected: tuple[str, float, Problem] | None = None
        self._budget_generation = 0
        self._complete_at = 0.0
        self._lacking_since = math.inf
        self._refusal: Problem | None = None
        self._asked_at = self._nudged_at = -math.inf

    @property
    def current(self) -> StatefulSet | None:
        return self._context.inventory.stateful_sets.get(self._key)

    async def check_name(self, resource: StreamConsumerGroup) -> None:
        """Raises unless the StatefulSet of this name is ours, or can become ours."""
        if self.current is None or not self.current.labelled:
            async with self._context.chores:
                await self._context.inventory.refresh(STATEFUL_SETS, self._key)
        current = self.current
        if current is None:
            return
        owner = current.owner or {}
        mine = owner.get("uid") == resource.metadata.uid
        if not mine and not (owner.get("kind") == names.KIND if owner else current.labelled):
            raise Problem(
                "NameTaken",
                f"A StatefulSet named {self._key[1]} exists and is not Streamherd's. "
                "Delete it, or rename this resource.",
            )
        if current.terminating or (owner and not mine):
            raise Problem(
                "ForerunnerTerminating", "An earlier StatefulSet of this name is still being deleted."
            )

    def is_outdated(self, template: str) -> bool:
        """Whether it is known to differ. After a restart nothing is known until it has been written once."""
        return self._written is not None and not self._is_written(template)

    def _is_written(self, template: str) -> bool:
        current = self.current
        return current is not None and self._written == (template, current.uid, current.generation)

    async def apply(
        self, resource: StreamConsumerGroup, template: str | None, replicas: int, findings: Findings
    ) -> None:
        """Without a template only the size is changed. A rejected template does not stop scaling either."""
        current = self.current
        if template and not (current and current.labelled and current.owner and self._is_written(template)):
            await self._write(resource, template, replicas, findings)
        current = self.current
        if current and current.replicas != replicas:
            written = await self._patch(current, [{"op": "add", "path": "/spec/replicas", "value": replicas}])
            if self._written and self._written[1:] == (written.uid, written.generation - 1):
                self._written = (self._written[0], written.uid, written.generation)

    async def _write(
        self, resource: StreamConsumerGroup, template: str, replicas: int, findings: Findings
    ) -> None:
        if self._rejected and self._rejected[0] == template and time.monotonic() < self._rejected[1]:
            findings.fail(self._rejected[2])
            return
        current, before = self.current, self._written
        try:
            async with self._context.chores:
                written = await self._create_or_replace(resource, json.loads(template), replicas)
        except KubeError as error:
            if error.status not in _REJECTIONS:
                raise
            cause = _QUOTED_OBJECT.sub("", error.message)
            problem = Problem("TemplateRejected", f"The API server rejects the workers' StatefulSet: {cause}")
            self._rejected = (template, time.monotonic() + _RETRY_REJECTED_AFTER, problem)
            findings.fail(problem)
            return
        self._written, self._rejected = (template, written.uid, written.generation), None
        if current and before and written.generation != current.generation:
            if before[0] == template:
                findings.events.append(
                    Event("DriftRepaired", "Undid a change to the StatefulSet.", warning=True)
                )
            else:
                findings.events.append(
                    Event("RollingOut", "The pod template or the credentials have changed.")
                )

    async def _create_or_replace(
        self, resource: StreamConsumerGroup, template: Json, replicas: int
    ) -> StatefulSet:
        current = self.current
        if current and current.restarted_at:
            # kubectl rollout restart is no drift, and undoing it would restart the workers a second time.
            annotations = template["metadata"]["annotations"] | {
                names.RESTART_ANNOTATION: current.restarted_at
            }
            template = template | {"metadata": template["metadata"] | {"annotations": annotations}}
        wanted = children.stateful_set(resource, template, replicas)
        if current is None:
            return self._record(await self._context.api.create(STATEFUL_SETS.path(self._key[0]), wanted))
        changes = [{"op": "add", "path": "/spec", "value": wanted["spec"]}]
        if not (current.labelled and current.owner):
            metadata = wanted["metadata"]
            changes += [
                {"op": "add", "path": f"/metadata/{field}", "value": metadata[field]}
                for field in ("labels", "ownerReferences")
            ]
        return await self._patch(current, changes)

    async def _patch(self, current: StatefulSet, changes: list[Json]) -> StatefulSet:
        same_object = {"op": "test", "path": "/metadata/uid", "value": current.uid}
        return self._record(
            await self._context.api.patch(STATEFUL_SETS.path(*self._key), [same_object, *changes])
        )

    def _record(self, body: Json) -> StatefulSet:
        self._context.inventory.record(STATEFUL_SETS, body)
        return StatefulSet.parse(body)

    async def keep_budget(self, resource: StreamConsumerGroup) -> None:
        budget, generation = resource.spec.disruption_budget, resource.metadata.generation
        if generation == self._budget_generation or (budget is None and generation == 1):
            return
        api, path = self._context.api, DISRUPTION_BUDGETS.path(*self._key)
        async with self._context.chores:
            existing = await api.get(path)
            owners = existing["metadata"].get("ownerReferences", ()) if existing else ()
            mine = any(owner["uid"] == resource.metadata.uid for owner in owners)
            if budget is None:
                if mine:
                    await api.request("DELETE", path)
            elif existing is None:
                wanted = children.disruption_budget(resource, budget.max_unavailable)
                await api.create(DISRUPTION_BUDGETS.path(self._key[0]), wanted)
            elif mine:
                await api.patch(path, {"spec": {"maxUnavailable": budget.max_unavailable}})
            else:
                message = (
                    f"A PodDisruptionBudget named {self._key[1]} exists. Delete it, or drop disruptionBudget."
                )
                raise Problem("NameTaken", message)
        self._budget_generation = generation

    async def refusal(self, findings: Findings) -> Problem | None:
        """Pod Security and quotas refuse pods, not the StatefulSet, and say so only in its Events."""
        current, now = self.current, time.monotonic()
        if current is None or len(self._context.inventory.pods(self._key)) >= current.replicas:
            self._complete_at, self._lacking_since, self._refusal = time.time(), math.inf, None
            return None
        self._lacking_since = min(self._lacking_since, now)
        findings.recheck(_POD_PATIENCE)
        if current.lacks_pods and now - max(self._lacking_since, self._asked_at) >= _POD_PATIENCE:
            self._asked_at = now
            async with self._context.chores:
                await self._read_refusal(current)
                if self._refusal and now - self._nudged_at >= _NUDGE_EVERY:
                    # Its controller backs off for up to 17 minutes, but any change makes it try again.
                    self._nudged_at = now
                    nudge = {"metadata": {"annotations": {_NUDGE_ANNOTATION: str(int(time.time()))}}}
                    await self._context.api.patch(STATEFUL_SETS.path(*self._key), nudge)
        return self._refusal

    async def _read_refusal(self, current: StatefulSet) -> None:
        events = await self._context.api.list(
            EVENTS.path(self._key[0]), fieldSelector=f"involvedObject.uid={current.uid},reason=FailedCreate"
        )
        latest = max(events, key=lambda event: event.get("lastTimestamp") or "", default={})
        if (epoch(latest.get("lastTimestamp")) or -math.inf) >= self._complete_at - _POD_PATIENCE:
            cause = latest["message"].partition(" failed error: ")[2] or latest["message"]
            self._refusal = Problem("PodsRejected", f"Mend the template or the namespace's policy: {cause}")
