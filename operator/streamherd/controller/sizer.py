"""Chooses one resource's size from its spec, its scaler and its lost pods."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import Status
from streamherd.api.text import counted
from streamherd.controller.findings import Findings
from streamherd.policy import capacity, summary, workers
from streamherd.policy.pods import Pod
from streamherd.policy.scaling import Rates, Scaler, WorkerState

_RATES_FADE_EVERY = 2.0


@dataclass(frozen=True, slots=True)
class Size:
    replicas: int
    why: str
    draining_from: int | None = None
    paused: bool = False


class Sizer:
    def __init__(self, status: Status) -> None:
        self._scaler = Scaler(status.rates.per_worker if status.rates else None)
        self._halted = False

    @property
    def rates(self) -> Rates:
        return self._scaler.rates

    def choose(
        self,
        resource: StreamConsumerGroup,
        streams: Sequence[summary.StreamFigures] | None,
        pods: Mapping[str, Pod],
        present: int,
        findings: Findings,
    ) -> Size:
        """`streams` is None unless every one was seen."""
        spec, now = resource.spec, time.time()
        if self._halted != (resource.paused or resource.suspended):
            self._halted, self._scaler = not self._halted, Scaler(self.rates.per_worker)
        lost = workers.ordinals_in(WorkerState.LOST, pods, now)
        working = capacity.workers_among(present, lost)
        load = streams and summary.load(
            resource.metadata.name, streams, pods, replicas=working, at=time.monotonic(), now=now
        )
        if load and spec.autoscaling and not resource.paused:
            decision = self._scaler.decide(spec.autoscaling, load)
            findings.recheck(decision.recheck_in)
            leaving = (
                None
                if decision.draining_from is None
                else capacity.replicas_for(decision.draining_from, lost)
            )
            return Size(capacity.replicas_for(decision.replicas, lost), decision.message, leaving)
        if load:
            self._scaler.observe(load)
            if self.rates.arrivals or self.rates.completions:
                findings.recheck(_RATES_FADE_EVERY)
        if resource.paused:
            return Size(0, "The group is paused.", paused=True)
        if spec.autoscaling:
            return Size(present, "The size is held, because the streams cannot be seen.")
        return Size(
            capacity.replicas_for(spec.replicas, lost),
            f"spec.replicas asks for {counted(spec.replicas, 'worker')}.",
        )
