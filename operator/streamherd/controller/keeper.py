"""One stream's group: seeing it, owning it, and making it when it is missing."""

import math
import time

from streamherd.api.problem import Problem
from streamherd.api.text import entries, printable
from streamherd.controller.findings import Findings
from streamherd.kube.events import Event
from streamherd.policy import ownership
from streamherd.policy.view import GroupView
from streamherd.streams.backlog import Backlog
from streamherd.streams.group import Group

DATA_LOST = "DataLost"
_RENEW_EVERY = ownership.LIFETIME / 4
# With a longer pause between looks, nothing is known of how Redis fared meanwhile.
_UNBROKEN = 10.0


class Keeper:
    def __init__(self, name: str, group: Group, me: ownership.Owner, *, known: bool, refused: bool) -> None:
        """`known`: the resource has had this group on this server. `refused`: another has had it."""
        self.name = name
        self.group = group
        self.me = me
        self.known = known
        self.view = GroupView(now=0)
        self.asked_at = 0.0
        """By the operator's wall clock, just before `view` was asked for."""
        self.undelivered = 0
        self.added = 0
        self._refused = refused
        self._backlog = Backlog()
        self._vacant_since = self._in_touch_since = math.inf
        self._renewed_at = self._looked_at = -math.inf
        self._went_back = False

    @property
    def in_touch_for(self) -> float:
        return max(0, self._looked_at - self._in_touch_since)

    @property
    def owns(self) -> bool:
        return self.view.owner == bytes(self.me)

    def lose_touch(self) -> None:
        self._in_touch_since = self._vacant_since = math.inf

    async def look(self) -> None:
        asked_at, before = time.time(), self.view
        self.view, self.asked_at = await self.group.observe(f"{self.me.name}-".encode()), asked_at
        now = time.monotonic()
        if now - self._looked_at > _UNBROKEN:
            self._in_touch_since = math.inf
        self._looked_at, self._in_touch_since = now, min(self._in_touch_since, now)
        self._vacant_since = min(self._vacant_since, now) if self.view.owner is None else math.inf
        self._went_back |= (self.view.added or 0) < (before.added or 0)

    async def measure(self) -> None:
        self.undelivered = await self._backlog.undelivered(self.group, self.view)
        # A requeued copy is no arrival.
        self.added = await self._backlog.added(self.group, self.view) - self.view.totals.get("requeued", 0)

    def obstacle(self, start_from: str | None) -> Problem | None:
        """Why this group cannot be looked after."""
        view, stream = self.view, printable(self.name)
        if view.kind not in ("stream", "none"):
            return Problem(
                "WrongKeyType",
                f"The key {stream} holds a {printable(view.kind)}, not a stream. "
                "Mend the name, or delete the key.",
            )
        vacant_for = self._looked_at - self._vacant_since if self._refused and not self.known else None
        if refusal := ownership.refusal(self.me, view.owner, self.name, vacant_for=vacant_for):
            self._refused, self.known = True, False
            return refusal
        if view.cursor is None and view.length and start_from is None and not self.known:
            return Problem(
                "StartFromRequired",
                f"The stream {stream} has {entries(view.length)} but no group "
                f"{printable(self.group.keys.group)}. "
                "Check the name, or set startFrom to Beginning (process them) or End (skip them).",
            )
        return None

    async def renew(self) -> None:
        if self.owns and self.view.managed and time.monotonic() - self._renewed_at < _RENEW_EVERY:
            return
        if not await self.group.replace_owner(self.view.owner, bytes(self.me), ownership.LIFETIME):
            raise Problem(
                "OwnerChanging", f"The owner of the group on {printable(self.name)} has just changed."
            )
        self._renewed_at, self._refused = time.monotonic(), False
        self.view.owner, self.view.managed = bytes(self.me), True

    async def adopt(self, start_from: str | None, findings: Findings) -> None:
        """Own the group, and make it if it is missing."""
        stream = printable(self.name)
        if self.known and (self._went_back or not self.view.managed):
            message = (
                f"Redis no longer has what it had for {stream}: it restarted or failed over without its "
                "latest data, or keys were deleted. Entries that it lost must be published again."
            )
            findings.warn(DATA_LOST, Problem("RedisLostData", message))
        self._went_back = False
        await self.renew()
        if self.view.cursor is None:
            if await self.group.ensure(start_from, seen_before=self.known) == "created":
                again = " again, skipping nothing unfinished" if self.known else ""
                message = f"Made the group {printable(self.group.keys.group)} on {stream}{again}."
                findings.events.append(Event("GroupCreated", message, warning=self.known))
            await self.look()
        if self.view.cursor is None:
            raise self.obstacle(start_from) or Problem(
                "GroupMissing", f"The group on {stream} has just vanished."
            )
        self.known = True
