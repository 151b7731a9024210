"""Keeping count of what a resource left unfinished when its spec moved on."""

import math
import time
from collections.abc import Collection, Iterable

from streamherd.api.status import SHOWN_FOR, LeftBehind, Status
from streamherd.controller.result import Result, recheck
from streamherd.policy.conditions import timestamp
from streamherd.policy.left_behind import unfinished
from streamherd.policy.snapshot import GroupSnapshot, id_time
from streamherd.policy.summary import ObservedStream
from streamherd.streams.backlog import Backlog
from streamherd.streams.client.connect import Client
from streamherd.streams.client.errors import Refusal
from streamherd.streams.group import Group

_COUNT_EVERY = 5.0


class Leftovers:
    """A removed stream is counted until it has nothing left, is read again, or has another owner.

    An earlier Redis is never dialled again, so its last count is shown for a while.
    """

    def __init__(self, status: Status, owner: bytes) -> None:
        self._owner = owner
        self._left = {(each.server, each.stream): each for each in status.left_behind or ()}
        self._last = {each.name: (each.backlog or 0) + (each.pending or 0) for each in status.streams or ()}
        self._newest: dict[str, float] = {}
        self._backlogs: dict[str, Backlog] = {}
        self._due_at = -math.inf

    @property
    def shown(self) -> list[LeftBehind]:
        now = timestamp(time.time())
        return [each for each in self._left.values() if each.entries and (each.shown_until or now) >= now]

    def remember(self, streams: Iterable[ObservedStream]) -> None:
        for stream in streams:
            self._last[stream.name] = unfinished(stream.snapshot, stream.undelivered)
            self._newest[stream.name] = id_time(stream.snapshot.last_id)

    def leave_streams(self, streams: Iterable[str], server: str) -> None:
        for name in streams:
            self._left[server, name] = LeftBehind(stream=name, entries=self._last.pop(name, 0), server=server)
            self._due_at = -math.inf

    def leave_server(self, server: str, address: str | None) -> None:
        self._left = {
            (each.server, each.stream): _out_of_sight(each, address) if each.server == server else each
            for each in self.shown
        }

    def found(self, stream: str, snapshot: GroupSnapshot) -> None:
        """For a first look. A group that is ours already, and no older, is the same under a new address."""
        if snapshot.owner == self._owner and id_time(snapshot.last_id) >= self._newest.get(stream, 0):
            self._left = {key: each for key, each in self._left.items() if each.stream != stream}

    async def count(self, client: Client, server: str, group: str, read: Collection[str]) -> Result:
        """`read` are the streams that the workers read on this server."""
        for name in read:
            self._left.pop((server, name), None)
        here = [each for each in self._left.values() if each.server == server]
        if here and time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + _COUNT_EVERY
            for each in here:
                await self._count(each, Group(client, each.stream.encode(), group.encode()))
        return recheck(_COUNT_EVERY if any(not each.shown_until for each in self.shown) else None)

    async def _count(self, left: LeftBehind, group: Group) -> None:
        key = (left.server, left.stream)
        try:
            snapshot = await group.observe()
            undelivered = await self._backlogs.setdefault(left.stream, Backlog()).undelivered(group, snapshot)
        except Refusal:
            self._left[key] = _out_of_sight(left, None)
            return
        if snapshot.owner in (None, self._owner) and (count := unfinished(snapshot, undelivered)):
            self._left[key] = LeftBehind(stream=left.stream, entries=count, server=left.server)
        else:
            del self._left[key], self._backlogs[left.stream]


def _out_of_sight(left: LeftBehind, address: str | None) -> LeftBehind:
    until = left.shown_until or timestamp(time.time() + SHOWN_FOR)
    return left.model_copy(update={"address": address, "shown_until": until})
