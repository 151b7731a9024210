"""How released entries reach a worker: by its own claim, or by being added to the stream again."""

import math
from dataclasses import dataclass

from streamherd.api.problem import Problem
from streamherd.api.spec import Recovery
from streamherd.api.text import entries, printable
from streamherd.policy.view import GroupView

# For this long we trust what we last learned of the workers: that they claim, or that they do not.
MEMORY = 600.0


@dataclass(frozen=True, slots=True)
class Redelivery:
    requeue: bool = False
    takeable: bool = False
    """Whether more workers would get through the released entries sooner."""
    held: Problem | None = None


class Claims:
    """What has been seen of one stream's released entries being claimed."""

    def __init__(self) -> None:
        self._claimed: int | None = None
        self._waiting_since: float | None = None
        self._unclaimed_for = 0.0
        self._claimed_at = self._requeued_at = -math.inf

    def decide(self, recovery: Recovery, stream: str, view: GroupView, *, worker_ready: bool) -> Redelivery:
        self._observe(view, worker_ready)
        if not view.released:
            return Redelivery()
        waited = self._unclaimed_for >= recovery.requeue_after.seconds and worker_ready
        library = view.has_library_worker
        obstacle = _obstacle(recovery, view)
        if not obstacle and (
            recovery.redelivery == "Requeue"
            or (not library and (waited or view.now - self._requeued_at < MEMORY))
        ):
            self._requeued_at = view.now
            return Redelivery(requeue=True, takeable=True)
        if obstacle and waited and not library:
            message = f"No worker claims {entries(view.released)} released on {printable(stream)}. {obstacle}"
            return Redelivery(held=Problem(obstacle.reason, message))
        return Redelivery(takeable=library or view.now - self._claimed_at < MEMORY)

    def _observe(self, view: GroupView, worker_ready: bool) -> None:
        if self._claimed is not None and view.claimed > self._claimed:
            self._claimed_at, self._requeued_at, self._unclaimed_for = view.now, -math.inf, 0
        elif not view.released:
            self._unclaimed_for = 0
        elif self._waiting_since is not None:
            # Summed, not restarted, so that workers which keep crashing cannot put it off for ever.
            self._unclaimed_for += max(0, view.now - self._waiting_since)
        self._claimed = view.claimed
        self._waiting_since = view.now if view.released and worker_ready else None


def _obstacle(recovery: Recovery, view: GroupView) -> Problem | None:
    claim = "Have the workers run XAUTOCLAIM or use the Streamherd library, or"
    if recovery.redelivery == "Claim":
        return Problem("NobodyClaims", f"{claim} set recovery.redelivery to Auto.")
    if view.groups > 1 and not recovery.requeue_shared_stream:
        return Problem(
            "SharedStream",
            f"Other groups would see a requeued copy. {claim} set recovery.requeueSharedStream to true.",
        )
    if recovery.redelivery == "Auto" and view.producer_picks_ids:
        return Problem(
            "ProducerPicksIds",
            "The producer picks its own ids, which a copy's id would get in the way of. "
            f"{claim} set recovery.redelivery to Requeue.",
        )
    return None
