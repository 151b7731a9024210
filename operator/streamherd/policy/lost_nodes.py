"""Pods on a lost node keep their ordinals but do no work, so further ordinals stand in for them."""

from collections.abc import Set


def replicas_for(workers: int, lost: Set[int]) -> int:
    """The smallest StatefulSet with so many ordinals that are not lost, and at most twice as many in all."""
    replicas = workers
    for ordinal in sorted(lost):
        if ordinal < replicas:
            replicas += 1
    return min(replicas, 2 * workers)


def workers_among(replicas: int, lost: Set[int]) -> int:
    """How many of a StatefulSet's ordinals are not stand-ins."""
    return max(replicas - sum(ordinal < replicas for ordinal in lost), (replicas + 1) // 2)
