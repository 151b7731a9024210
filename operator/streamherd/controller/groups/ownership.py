"""Owning one stream's group, and making it when it is missing."""

import math
import time
from functools import partial

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import entries, printable
from streamherd.controller.groups.observation import Observation
from streamherd.controller.plan import Action
from streamherd.controller.result import Result, event, warning
from streamherd.policy import ownership
from streamherd.policy.snapshot import GroupSnapshot

_RENEW_EVERY = ownership.LIFETIME / 4


class Ownership:
    def __init__(self, me: ownership.Owner, *, known: bool, refused: bool) -> None:
        self.known = known
        """Whether the resource has had this group on this server."""
        self._me, self._refused = me, refused
        self._vacant_since, self._renewed_at = math.inf, -math.inf
        self._added, self._went_back = 0, False

    def observe(self, snapshot: GroupSnapshot) -> None:
        self._vacant_since = min(self._vacant_since, time.monotonic()) if snapshot.owner is None else math.inf
        self._went_back |= (snapshot.added or 0) < self._added
        self._added = snapshot.added or 0
        if snapshot.owner == bytes(self._me):
            self._refused, self.known = False, self.known or snapshot.cursor is not None
        elif snapshot.owner and not self._me.succeeds(snapshot.owner):
            self._refused, self.known = True, False

    def obstacle(self, seen: Observation) -> Problem | None:
        """Why this group cannot be looked after."""
        snapshot, stream, group = seen.snapshot, printable(seen.stream.name), printable(seen.spec.group)
        if snapshot.kind not in ("stream", "none"):
            holds = f"The key {stream} holds a {printable(snapshot.kind)}, not a stream."
            return Problem(Reason.WRONG_KEY_TYPE, f"{holds} Mend the name, or delete the key.")
        vacant_for = None
        if self._refused and not self.known:
            vacant_for = min(time.monotonic() - self._vacant_since, seen.in_touch_for)
        if refusal := ownership.refusal(self._me, snapshot.owner, seen.stream.name, vacant_for):
            return refusal
        if snapshot.cursor is None and snapshot.length and seen.spec.start_from is None and not self.known:
            return Problem(
                Reason.START_FROM_REQUIRED,
                f"The stream {stream} has {entries(snapshot.length)} but no group {group}. "
                "Check the name, or set startFrom to Beginning (process them) or End (skip them).",
            )
        return None

    def plan_owning(self, seen: Observation) -> Action | None:
        owned = seen.snapshot.owner == bytes(self._me) and seen.snapshot.managed
        if owned and not self._went_back and time.monotonic() - self._renewed_at < _RENEW_EVERY:
            return None
        return Action(partial(self._own, seen, owned), even_if_suspended=owned)

    def plan_group(self, seen: Observation) -> Action | None:
        if seen.snapshot.cursor is not None:
            return None
        return Action(partial(self._make_group, seen), [f"Make the group on {printable(seen.stream.name)}."])

    async def _own(self, seen: Observation, owned: bool) -> Result:
        stream = printable(seen.stream.name)
        if not await seen.group.replace_owner(seen.snapshot.owner, bytes(self._me), ownership.LIFETIME):
            raise Problem(Reason.OWNER_CHANGING, f"The owner of the group on {stream} has just changed.")
        lost_data = self.known and (self._went_back or not seen.snapshot.managed)
        self._renewed_at, self._went_back = time.monotonic(), False
        message = (
            f"Redis no longer has what it had for {stream}: it restarted or failed over without its "
            "latest data, or keys were deleted. Entries that it lost must be published again."
        )
        problem = Problem(Reason.REDIS_LOST_DATA, message) if lost_data else None
        return Result(changed=not owned) + warning("DataLost", problem)

    async def _make_group(self, seen: Observation) -> Result:
        if await seen.group.ensure(seen.spec.start_from, seen_before=self.known) != "created":
            return Result(changed=True)
        again = " again, skipping nothing unfinished" if self.known else ""
        message = f"Made the group {printable(seen.spec.group)} on {printable(seen.stream.name)}{again}."
        return Result(changed=True) + event(Reason.GROUP_CREATED, message, warning=self.known)
