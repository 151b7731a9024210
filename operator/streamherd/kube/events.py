"""Events on one resource: repeats are counted on the first, and a flood is cut short."""

import time
from collections import deque
from dataclasses import dataclass

from streamherd.api import names
from streamherd.api.problem import Reason
from streamherd.api.text import printable
from streamherd.kube.client import Json, KubeClient, KubeError
from streamherd.kube.paths import EVENTS
from streamherd.policy.conditions import MAX_MESSAGE, timestamp

# Of each reason, this many at once, and then one in each period.
_BURST = 10
_PERIOD = 15.0
_REMEMBERED = 32


@dataclass(frozen=True, slots=True)
class Event:
    reason: Reason
    message: str
    warning: bool = False


class Events:
    def __init__(self, api: KubeClient, namespace: str, subject: Json) -> None:
        self._api = api
        self._namespace = namespace
        self._subject = subject | {"namespace": namespace}
        self._allowance: dict[str, tuple[float, float]] = {}
        self._posted: dict[Event, tuple[str, int]] = {}
        self.waiting: deque[Event] = deque(maxlen=_REMEMBERED)

    def add(self, event: Event) -> None:
        now = time.monotonic()
        left, since = self._allowance.get(event.reason, (_BURST, now))
        left = min(_BURST, left + (now - since) / _PERIOD)
        if left >= 1:
            self.waiting.append(event)
            left -= 1
        self._allowance[event.reason] = (left, now)

    async def post_next(self) -> None:
        """An Event that the API server refuses is dropped; one that it did not get is kept."""
        event = self.waiting.popleft()
        try:
            await self._post(event)
        except KubeError as error:
            if error.status == 0:
                self.waiting.appendleft(event)
            elif error.status == 404 and event in self._posted:
                del self._posted[event]
                self.waiting.appendleft(event)  # The first of its kind has expired.
                return
            raise

    async def _post(self, event: Event) -> None:
        now = timestamp(time.time())
        if event in self._posted:
            name, count = self._posted[event]
            await self._api.patch(
                EVENTS.path(self._namespace, name), {"count": count + 1, "lastTimestamp": now}
            )
            self._posted[event] = (name, count + 1)
            return
        name = f"{self._subject['name']}.{time.time_ns():x}"
        body = {
            "metadata": {"name": name},
            "involvedObject": self._subject,
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": printable(event.message, MAX_MESSAGE),
            "source": {"component": names.MANAGER},
            "reportingComponent": names.MANAGER,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        await self._api.create(EVENTS.path(self._namespace), body)
        self._posted[event] = (name, 1)
        if len(self._posted) > _REMEMBERED:
            del self._posted[next(iter(self._posted))]
