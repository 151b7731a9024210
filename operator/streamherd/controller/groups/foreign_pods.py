"""Which consumers are named after pods that are not ours, such as those of a Deployment that we replace."""

import asyncio
import math
import re
import time
from collections.abc import Sequence, Set

from streamherd.controller.context import Context
from streamherd.kube.inventory import Key
from streamherd.kube.paths import PODS
from streamherd.policy.pods import pod_among, pod_name_of
from streamherd.policy.snapshot import Consumer

_READS_AT_ONCE = 16
_READ_AGAIN_EVERY = 4.0
_POD_NAME = re.compile(rb"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


class ForeignPods:
    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key
        self.present: dict[bytes, str] = {}
        """The pod of each such consumer."""
        self.former: set[bytes] = set()
        """The consumers whose pod was seen to go."""
        self._read_at: dict[bytes, float] = {}
        self._searched: set[bytes] = set()

    async def follow(self, consumers: Sequence[Consumer]) -> float | None:
        """Read a pod for each new name, and again if one falls silent. Returns when to come back."""
        names, now = {each.name for each in consumers}, time.monotonic()
        self.present = {name: pod for name, pod in self.present.items() if name in names}
        self._read_at = {name: at for name, at in self._read_at.items() if name in names}
        self.former &= names
        self._searched &= names

        def is_due(consumer: Consumer) -> bool:
            if consumer.name in self.present:
                unread_for = now - self._read_at.get(consumer.name, -math.inf)
                return min(consumer.silent_for, unread_for) >= _READ_AGAIN_EVERY
            is_new = consumer.name not in self._read_at and not pod_name_of(consumer.name, self._key[1])
            return is_new and bool(_POD_NAME.fullmatch(consumer.name))

        due = sorted(filter(is_due, consumers), key=lambda each: self._read_at.get(each.name, -math.inf))
        await asyncio.gather(*(self._read(each.name) for each in due[:_READS_AT_ONCE]))
        return _READ_AGAIN_EVERY if self.present else None

    async def search(self, names: Set[bytes]) -> None:
        """Before anything is taken from these. One list finds the pods that a name only contains."""
        if names <= self._searched and len(names) <= _READS_AT_ONCE:
            await asyncio.gather(*(self._read(name) for name in names if _POD_NAME.fullmatch(name)))
            return
        living = await self._context.api.living_pods(self._key[0])
        inventory = self._context.inventory
        ours = inventory.pods(self._key).keys() | inventory.former_pods(self._key).keys()
        others = living - ours
        for name in names:
            self._note(name, pod_among(name, others))
        self._searched |= names

    async def _read(self, name: bytes) -> None:
        pod = self.present.get(name) or name.decode()
        found = await self._context.api.get(PODS.path(self._key[0], pod))
        lives = found and found.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        self._note(name, pod if lives and pod not in self._context.inventory.pods(self._key) else None)

    def _note(self, name: bytes, pod: str | None) -> None:
        self._read_at[name] = time.monotonic()
        if pod:
            self.present[name] = pod
            self.former.discard(name)
        # A name that only contains the pod's may have been ours all along.
        elif self.present.pop(name, "").encode() == name:
            self.former.add(name)
