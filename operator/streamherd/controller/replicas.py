"""Chooses one resource's size from its spec, its scaler and its lost pods."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamherd.api.problem import Reason
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import Status
from streamherd.api.text import counted
from streamherd.policy import failures, summary, workers
from streamherd.policy.lost_nodes import replicas_for, workers_among
from streamherd.policy.pods import Pod, WorkerState
from streamherd.policy.scaling import Decision, Scaler

_FADE_EVERY = 2.0


def held(present: int, why: str) -> Decision:
    return Decision(present, Reason.UNCHANGED, f"The size is held{why}.")


class Replicas:
    def __init__(self, status: Status) -> None:
        self.scaler = Scaler(status.rates.per_worker if status.rates else None)
        self._halted = False

    def choose(
        self,
        resource: StreamConsumerGroup,
        streams: Sequence[summary.ObservedStream],
        pods: Mapping[str, Pod],
        present: int,
    ) -> Decision:
        """`streams` is empty unless every one was seen."""
        size, snapshots = self._size(resource, streams, pods, present), [each.snapshot for each in streams]
        # An idle group is seldom looked at, and what status says of its last work would stand too long.
        if streams and (self.scaler.is_fading(time.monotonic()) or failures.is_fading(snapshots)):
            return replace(size, recheck_in=min(size.recheck_in or _FADE_EVERY, _FADE_EVERY))
        return size

    def _size(
        self,
        resource: StreamConsumerGroup,
        streams: Sequence[summary.ObservedStream],
        pods: Mapping[str, Pod],
        present: int,
    ) -> Decision:
        spec, name, now = resource.spec, resource.metadata.name, time.time()
        if self._halted != (resource.paused or resource.suspended):
            self._halted, self.scaler = not self._halted, Scaler(self.scaler.rates.per_worker)
        lost = workers.ordinals_in(WorkerState.LOST, pods, now)
        if streams:
            working = workers_among(present, lost)
            load = summary.load(name, streams, pods, replicas=working, at=time.monotonic(), now=now)
            if spec.autoscaling and not resource.paused:
                decision = self.scaler.decide(spec.autoscaling, load)
                replicas = replicas_for(decision.replicas, lost)
                leaving = decision.draining_from and replicas_for(decision.draining_from, lost)
                return replace(decision, replicas=replicas, draining_from=leaving)
            self.scaler.observe(load)
        if resource.paused:
            return Decision(0, Reason.PAUSED, "The group is paused.")
        if spec.autoscaling:
            return held(present, ", because the streams cannot be seen")
        message = f"spec.replicas asks for {counted(spec.replicas, 'worker')}."
        return Decision(replicas_for(spec.replicas, lost), Reason.FIXED, message)
