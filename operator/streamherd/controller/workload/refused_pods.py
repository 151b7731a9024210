"""Pod Security and quotas refuse pods, not the StatefulSet, and say so only in its Events."""

import math
import time

from streamherd.api import names
from streamherd.api.problem import Problem, Reason
from streamherd.controller.context import Context
from streamherd.controller.result import Result
from streamherd.kube.inventory import Key, StatefulSet
from streamherd.kube.paths import EVENTS, STATEFUL_SETS
from streamherd.kube.pods import epoch

# Pods that are missing for this long are probably being refused.
_POD_PATIENCE = 2.0
_NUDGE_EVERY = 10.0
_NUDGE_ANNOTATION = f"{names.API_GROUP}/retried-at"


class RefusedPods:
    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key
        self._complete_at, self._lacking_since = 0.0, math.inf
        self._refusal: Problem | None = None
        self._asked_at = self._nudged_at = -math.inf

    async def check(self) -> Result:
        current, now = self._context.inventory.stateful_sets.get(self._key), time.monotonic()
        if current is None or len(self._context.inventory.pods(self._key)) >= current.replicas:
            self._complete_at, self._lacking_since, self._refusal = time.time(), math.inf, None
            return Result()
        self._lacking_since = min(self._lacking_since, now)
        if current.lacks_pods and now - max(self._lacking_since, self._asked_at) >= _POD_PATIENCE:
            self._asked_at = now
            async with self._context.api_slots:
                await self._read_refusal(current)
                if self._refusal and now - self._nudged_at >= _NUDGE_EVERY:
                    # Its controller backs off for up to 17 minutes, but any change makes it try again.
                    self._nudged_at = now
                    nudge = {"metadata": {"annotations": {_NUDGE_ANNOTATION: str(int(time.time()))}}}
                    await self._context.api.patch(STATEFUL_SETS.path(*self._key), nudge)
        return Result(self._refusal, recheck_in=_POD_PATIENCE)

    async def _read_refusal(self, current: StatefulSet) -> None:
        events = await self._context.api.list(
            EVENTS.path(self._key[0]), fieldSelector=f"involvedObject.uid={current.uid},reason=FailedCreate"
        )
        latest = max(events, key=lambda each: each.get("lastTimestamp") or "", default={})
        if (epoch(latest.get("lastTimestamp")) or -math.inf) >= self._complete_at - _POD_PATIENCE:
            cause = latest["message"].partition(" failed error: ")[2] or latest["message"]
            message = f"Mend the template or the namespace's policy: {cause}"
            self._refusal = Problem(Reason.PODS_REJECTED, message)
