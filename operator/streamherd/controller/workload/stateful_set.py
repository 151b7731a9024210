"""Keeps the workers' StatefulSet as wanted."""

import json
import re
import time
from collections.abc import Sequence
from functools import partial

from streamherd.api import names
from streamherd.api.problem import Problem, Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.plan import Action
from streamherd.controller.redis.endpoints import ResolvedRedis
from streamherd.controller.result import Result, event
from streamherd.controller.workload.login_url import LoginUrl
from streamherd.kube import children
from streamherd.kube.client import Json, KubeError
from streamherd.kube.inventory import Key, StatefulSet
from streamherd.kube.paths import STATEFUL_SETS
from streamherd.policy.scaling import Decision

_REJECTIONS = (400, 403, 422)
_RETRY_REJECTED_AFTER = 10.0
# A refused patch is quoted whole, ahead of the cause.
_QUOTED_OBJECT = re.compile(r' *"" is invalid: patch: Invalid value: "(?:[^"\\]|\\.)*": ')


class StatefulSetWriter:
    """The spec is replaced whole, not applied: server-side apply would leave the fields that others added.

    A pod template comes as JSON text, which is far smaller to keep and quicker to compare.
    """

    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key
        self._login_url = LoginUrl(context, key)
        self._template: tuple[object, str] | None = None
        self._written: tuple[str, str, int] | None = None
        """The template, and the UID and generation that writing it led to."""
        self._rejected: tuple[str, float, Problem] | None = None

    @property
    def current(self) -> StatefulSet | None:
        return self._context.inventory.stateful_sets.get(self._key)

    async def check_name(self, resource: StreamConsumerGroup) -> None:
        """Raises unless the StatefulSet of this name is ours, or can become ours."""
        if self.current is None or not self.current.labelled:
            async with self._context.api_slots:
                await self._context.inventory.refresh(STATEFUL_SETS, self._key)
        current = self.current
        if current is None:
            return
        owner = current.owner or {}
        mine = owner.get("uid") == resource.metadata.uid
        if not mine and not (owner.get("kind") == names.KIND if owner else current.labelled):
            raise Problem(
                Reason.NAME_TAKEN,
                f"A StatefulSet named {self._key[1]} exists and is not Streamherd's. "
                "Delete it, or rename this resource.",
            )
        if current.terminating or (owner and not mine):
            message = "An earlier StatefulSet of this name is still being deleted."
            raise Problem(Reason.FORERUNNER_TERMINATING, message)

    async def template(
        self, resource: StreamConsumerGroup, redis: ResolvedRedis | None, streams: Sequence[str]
    ) -> tuple[Problem | None, str | None]:
        if redis is None:
            return None, None
        try:
            url = await self._login_url.choose(resource, redis)
            inputs = (resource.metadata.generation, redis, streams, url)
            if self._template is None or self._template[0] != inputs:
                made = children.pod_template(
                    resource, redis.endpoint, redis.credentials_version, streams, url
                )
                self._template = (inputs, json.dumps(made))
        except Problem as problem:
            return problem, None
        return None, self._template[1]

    def plan(self, resource: StreamConsumerGroup, template: str | None, size: Decision) -> Action:
        """Without a template only the size is changed. A rejected template does not stop scaling either."""
        current, description = self.current, []
        adopted = current and current.labelled and current.owner
        if current and adopted and self._written == (template, current.uid, current.generation):
            template = None
        if template and not current:
            description.append(f"Make the StatefulSet, with {size.replicas} replicas.")
        elif template and self._written:  # After a restart it is written once, whether or not it differs.
            description.append("Write the StatefulSet's spec afresh.")
        if current and current.replicas != size.replicas:
            description.append(f"Scale from {current.replicas} to {size.replicas}.")
        return Action(partial(self._apply, resource, template, size), description)

    async def _apply(self, resource: StreamConsumerGroup, template: str | None, size: Decision) -> Result:
        before = self._context.inventory.replicas(self._key)
        result = await self._write(resource, template, size.replicas) if template else Result()
        if (current := self.current) and current.replicas != size.replicas:
            resize = {"op": "add", "path": "/spec/replicas", "value": size.replicas}
            written = await self._patch(current, [resize])
            if self._written and self._written[1:] == (written.uid, written.generation - 1):
                self._written = (self._written[0], written.uid, written.generation)
        if (after := self._context.inventory.replicas(self._key)) != before:
            reason = Reason.SCALED_UP if after > before else Reason.SCALED_DOWN
            result += event(reason, f"Scaled from {before} to {after}. {size.message}")
        return result

    async def _write(self, resource: StreamConsumerGroup, template: str, replicas: int) -> Result:
        if self._rejected and self._rejected[0] == template and time.monotonic() < self._rejected[1]:
            return Result(self._rejected[2])
        current, before = self.current, self._written
        try:
            async with self._context.api_slots:
                written = await self._create_or_replace(resource, json.loads(template), replicas)
        except KubeError as error:
            if error.status not in _REJECTIONS:
                raise
            cause = _QUOTED_OBJECT.sub("", error.message)
            problem = Problem(
                Reason.TEMPLATE_REJECTED, f"The API server rejects the workers' StatefulSet: {cause}"
            )
            self._rejected = (template, time.monotonic() + _RETRY_REJECTED_AFTER, problem)
            return Result(problem)
        self._written, self._rejected = (template, written.uid, written.generation), None
        if not (current and before and written.generation != current.generation):
            return Result()
        if before[0] == template:
            return event(Reason.DRIFT_REPAIRED, "Undid a change to the StatefulSet.", warning=True)
        return event(Reason.ROLLING_OUT, "The pod template or the credentials have changed.")

    async def _create_or_replace(
        self, resource: StreamConsumerGroup, template: Json, replicas: int
    ) -> StatefulSet:
        current = self.current
        if current and current.restarted_at:
            # kubectl rollout restart is no drift, and undoing it would restart the workers a second time.
            template["metadata"]["annotations"][names.RESTART_ANNOTATION] = current.restarted_at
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
        changes = [{"op": "test", "path": "/metadata/uid", "value": current.uid}, *changes]
        return self._record(await self._context.api.patch(STATEFUL_SETS.path(*self._key), changes))

    def _record(self, body: Json) -> StatefulSet:
        self._context.inventory.record(STATEFUL_SETS, body)
        return StatefulSet.parse(body)
