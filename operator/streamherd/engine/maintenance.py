"""What must happen to a group though nobody reads: with workers doing it, they need no operator."""

import asyncio
from collections.abc import Iterable
from time import monotonic

from streamherd.api.text import entries, printable
from streamherd.engine.lease import LeaseHolder
from streamherd.engine.logs import ProblemLog, log
from streamherd.engine.stream import ConsumedStream
from streamherd.policy.blame import Release
from streamherd.policy.snapshot import Move
from streamherd.streams import due_work
from streamherd.streams.client.errors import REDIS_ERRORS
from streamherd.streams.tasks import sleep_until

_SHORTEST_PAUSE = 0.02
_SCAN_EVERY = 1
_ACTIVITIES = {
    Move.PUBLISH_DUE: "add the delayed entries",
    Move.ADVANCE: "release the due retries",
    Move.RESCUE: "save the entries that are about to be trimmed",
    Move.DEAD_LETTER: "write the dead letters",
}


class Maintenance:
    def __init__(self, stream: ConsumedStream, lease: LeaseHolder, problems: ProblemLog) -> None:
        self._stream, self._group, self._lease, self._problems = stream, stream.group, lease, problems
        self._name = printable(stream.name)
        self._leases_from = b"0"
        self._scan_at = 0.0
        self._retry_at = dict.fromkeys(Move, 0.0)

    async def run(self) -> None:
        activity = f"look after {self._name}"
        while True:
            pause = self._lease.interval
            if self._lease.valid:
                try:
                    pause = min(pause, await self._round())
                    self._problems.succeeded(activity)
                except REDIS_ERRORS as error:
                    self._problems.failed(activity, error)
            await asyncio.sleep(_SHORTEST_PAUSE)
            await sleep_until(self._stream.needs_maintenance, at_most=pause - _SHORTEST_PAUSE)
            self._stream.needs_maintenance.clear()

    async def move(self, moves: Iterable[Move]) -> None:
        """A move that Redis has refused is left out for a while."""
        allowed = [move for move in moves if monotonic() >= self._retry_at[move]]
        for move, moved in (await due_work.make(self._group, allowed)).items():
            activity = f"{_ACTIVITIES[move]} of {self._name}"
            if moved.refusal:
                self._problems.failed(activity, moved.refusal)
                self._retry_at[move] = monotonic() + self._lease.interval
            else:
                self._problems.succeeded(activity)
            # What was moved may be due for the next move.
            if moved.more or moved.entries:
                self._stream.needs_maintenance.set()

    async def _round(self) -> float:
        """Returns the seconds until something falls due."""
        due = await due_work.find(self._group, self._leases_from)
        # Asked after the reply: the request may have sat out an outage, and seen every lease expired.
        for peer, lease in due.expired.items() if self._lease.may_judge_peers else ():
            if released := await self._group.release_all(Release.of_expired(peer, lease, due.now)):
                log.warning("The lease of %s expired: released %s.", printable(peer), entries(released))
                self._stream.needs_maintenance.set()
            await self._group.delete_consumers([peer])
        self._leases_from = due.leases_from
        await self.move(due.moves)
        if not due.owned and monotonic() > self._scan_at:
            self._scan_at = 0 if (await self._group.scan()).more else monotonic() + _SCAN_EVERY
        return due.next_due_in
