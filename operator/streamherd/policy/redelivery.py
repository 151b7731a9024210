"""How released entries reach a worker: by its own claim, or by being added to the stream again."""

import math
from dataclasses import dataclass

from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import Recovery
from streamherd.api.text import entries, printable
from streamherd.policy.snapshot import GroupSnapshot

# For this long we trust what we last learned of the workers: that they claim, or that they do not.
MEMORY = 600.0

_CLAIM = "Have the workers run XAUTOCLAIM or use the Streamherd library, or"
_COPY_REFUSALS = {
    "ClaimOnly": Problem(Reason.NOBODY_CLAIMS, f"{_CLAIM} set recovery.redelivery to Auto."),
    "SharedStream": Problem(
        Reason.SHARED_STREAM,
        f"Other groups would see a requeued copy. {_CLAIM} set recovery.requeueSharedStream to true.",
    ),
    "ProducerIds": Problem(
        Reason.PRODUCER_PICKS_IDS,
        "The producer picks its own ids, which a copy's id would get in the way of. "
        f"{_CLAIM} set recovery.redelivery to Requeue.",
    ),
}


@dataclass(frozen=True, slots=True)
class Redelivery:
    requeue: bool = False
    takeable: bool = False
    """Whether more workers would get through the released entries sooner."""
    held: Problem | None = None


class ClaimHistory:
    """What has been seen of one stream's released entries being claimed."""

    def __init__(self) -> None:
        self._claimed: int | None = None
        self._waiting_since: float | None = None
        self._unclaimed_for = 0.0
        self._claimed_at = self._requeued_at = self._leased_until = -math.inf

    def decide(
        self, recovery: Recovery, stream: str, snapshot: GroupSnapshot, *, worker_ready: bool
    ) -> Redelivery:
        self._observe(snapshot, worker_ready)
        if not snapshot.released:
            return Redelivery()
        waited = self._unclaimed_for >= recovery.requeue_after.seconds and worker_ready
        library = self._has_library_workers(snapshot)
        obstacle = snapshot.copy_refusal and _COPY_REFUSALS[snapshot.copy_refusal]
        if not obstacle and (
            recovery.redelivery == "Requeue"
            or (not library and (waited or snapshot.now - self._requeued_at < MEMORY))
        ):
            self._requeued_at = snapshot.now
            return Redelivery(requeue=True, takeable=True)
        if obstacle and waited and not library:
            unclaimed = f"No worker claims {entries(snapshot.released)} released on {printable(stream)}."
            return Redelivery(held=Problem(obstacle.reason, f"{unclaimed} {obstacle}"))
        return Redelivery(takeable=library or snapshot.now - self._claimed_at < MEMORY)

    def _has_library_workers(self, snapshot: GroupSnapshot) -> bool:
        """They may all be between two processes. So it takes a read without a lease to show otherwise."""
        self._leased_until = max([self._leased_until, *(each.expires for each in snapshot.leases.values())])
        since = snapshot.now - self._leased_until
        return since < MEMORY and all(each.silent_for > since for each in snapshot.consumers)

    def _observe(self, snapshot: GroupSnapshot, worker_ready: bool) -> None:
        if self._claimed is not None and snapshot.claimed > self._claimed:
            self._claimed_at, self._requeued_at, self._unclaimed_for = snapshot.now, -math.inf, 0
        elif not snapshot.released:
            self._unclaimed_for = 0
        elif self._waiting_since is not None:
            # Summed, not restarted, so that workers which keep crashing cannot put it off for ever.
            self._unclaimed_for += max(0, snapshot.now - self._waiting_since)
        self._claimed = snapshot.claimed
        self._waiting_since = snapshot.now if snapshot.released and worker_ready else None
