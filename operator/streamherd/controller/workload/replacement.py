"""Deleting the worker pods that only a new pod can mend."""

import math
import time
from collections.abc import Sequence
from functools import partial

from streamherd.api.problem import Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.plan import Action
from streamherd.controller.result import Result, event, recheck
from streamherd.kube.client import KubeError
from streamherd.kube.inventory import Key
from streamherd.kube.paths import PODS
from streamherd.policy import messages
from streamherd.policy.replacement import Ailment, Replacement, Replacements
from streamherd.policy.summary import ObservedStream

_RETRY_AFTER = 15.0


class Replacer:
    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key
        self._replacements = Replacements(key[1])
        self._retry_at = -math.inf

    def plan(self, resource: StreamConsumerGroup, streams: Sequence[ObservedStream]) -> Action | None:
        now = time.time()
        wanted = self._wanted(streams, now) if resource.spec.recovery.replace_workers else []
        if not wanted:
            return None
        description = [f"Replace {messages.replacement(each)}" for each in wanted if each.due <= now]
        return Action(partial(self._replace_next, wanted[0], streams, now), description)

    def _wanted(self, streams: Sequence[ObservedStream], now: float) -> list[Replacement]:
        return self._replacements.wanted(streams, self._context.inventory.pods(self._key), now)

    async def _replace_next(
        self, first: Replacement, streams: Sequence[ObservedStream], now: float
    ) -> Result:
        """One in a pass, so that each is decided from a new snapshot."""
        if (wait := max(first.due, self._retry_at) - now) > 0:
            return recheck(wait)
        try:
            if await self._is_ours(first.pod.name) and first in self._wanted(streams, now):
                return await self._delete(first)
        except KubeError as error:
            if error.status not in (404, 409):
                return self._put_off(first, error)
        return recheck(1)

    async def _is_ours(self, name: str) -> bool:
        """Reads the pod afresh. One that only bears our labels would not be made again."""
        inventory = self._context.inventory
        pod = await inventory.refresh(PODS, (self._key[0], name))
        owners = {each["uid"] for each in pod["metadata"].get("ownerReferences", ())} if pod else set()
        stateful_set = inventory.stateful_sets.get(self._key)
        return stateful_set is not None and stateful_set.uid in owners

    async def _delete(self, replacement: Replacement) -> Result:
        pod, path = replacement.pod, PODS.path(self._key[0], replacement.pod.name)
        deleted = await self._context.api.delete(path, pod.uid, grace_period=replacement.grace_period)
        self._context.inventory.record(PODS, deleted)
        self._replacements.record(pod.name, time.time())
        is_routine = replacement.ailment is Ailment.EXITED
        message = f"Replaced {messages.replacement(replacement)}"
        return event(Reason.WORKER_REPLACED, message, warning=not is_routine) + recheck(0)

    def _put_off(self, replacement: Replacement, error: KubeError) -> Result:
        """No problem for Ready: the workers do as well as they would without replacement."""
        self._context.health.errors["kubernetes"] += 1
        self._retry_at = time.time() + _RETRY_AFTER
        reason, message = Reason.KUBERNETES_UNREACHABLE, f"Cannot replace {replacement.pod.name}: {error}."
        if error.status == 403:
            reason = Reason.KUBERNETES_REFUSED
            message += " Let the operator delete pods, or set recovery.replaceWorkers to false."
        return event(reason, message, warning=True) + recheck(_RETRY_AFTER)
