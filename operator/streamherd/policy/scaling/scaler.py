"""The decision: measure, size, brake, limit, delay, drain."""

import math
from dataclasses import replace

from streamherd.api.problem import Reason
from streamherd.api.spec import Autoscaling
from streamherd.policy.failures import RECENT
from streamherd.policy.scaling import demand
from streamherd.policy.scaling.bottleneck import Bottleneck
from streamherd.policy.scaling.flow import BUSY_RECHECK, Flow, Step
from streamherd.policy.scaling.messages import HOLDING, IDLE, Messages
from streamherd.policy.scaling.pods import Pods, hindered
from streamherd.policy.scaling.rates import Arrivals, Windows
from streamherd.policy.scaling.shares import NEARLY_ALL, Shares
from streamherd.policy.scaling.shrinking import NOTICE, Delay, Departures
from streamherd.policy.scaling.signals import Decision, Load, MeasuredRates, Size
from streamherd.policy.scaling.throughput import Capacity, Throughput

_DEFAULT_DRAIN_TIME = Autoscaling().target_drain_time.seconds
_REPORTED_WINDOW = 5.0
# A scaler that finds a group running knows no rates, so it shrinks nothing this long, whatever the delay.
_WARM_UP = 30.0
# Below this share of failures they are part of what the work costs, and more workers still help.
_MOSTLY_FAILING = 0.5
# The seconds that workers take to get back to full speed after an outage.
_RECOVERY = 10.0


class Scaler:
    """The memory of one group's load. It reads no clock and does no I/O."""

    def __init__(self, per_worker: float | None = None) -> None:
        """`per_worker` is the throughput that an earlier scaler measured. It tempers the guess."""
        self._remembered = per_worker or 0.0
        self._flow = Flow()
        self._arrivals = Arrivals()
        self._throughput = Throughput()
        self._pods = Pods()
        self._bottleneck = Bottleneck()
        self._departures = Departures()
        self._messages = Messages()
        self._arrived, self._completed, self._failed = Windows(), Windows(), Windows()
        self._shares = Shares()
        self._hindrance: Reason | None = None
        self._step: Step | None = None
        self._capacity: Capacity | None = None
        self._delay: Delay | None = None
        self._warm_at = 0.0
        self._recovered_at = self._fades_at = -math.inf

    @property
    def rates(self) -> MeasuredRates:
        per_worker = self._capacity.per_second if self._capacity else self._remembered
        return MeasuredRates(self._arrived.rate, self._completed.rate, per_worker or None, self._failed.rate)

    def is_fading(self, at: float) -> bool:
        """Whether its rates and shares will change with time alone."""
        return at < self._fades_at or bool(self._arrived.rate or self._completed.rate)

    def observe(self, load: Load) -> None:
        """Measure a group whose size is somebody else's choice."""
        self._measure(load, _DEFAULT_DRAIN_TIME)
        self._delay = None

    def decide(self, autoscaling: Autoscaling, load: Load) -> Decision:
        self._measure(load, autoscaling.target_drain_time.seconds)
        delay = autoscaling.scale_down_delay.seconds
        if self._delay is None:
            self._delay = Delay(load.replicas)
            self._warm_at = load.at + (_WARM_UP if load.replicas else 0)
        wanted = self._limited(autoscaling, load, self._wanted(autoscaling, load))
        kept = self._delay.keeps(load.replicas, wanted, load.at, delay=delay)
        if load.at < self._warm_at:
            kept = load.replicas
        target = min(max(wanted.replicas, kept), autoscaling.max_replicas)
        replicas = self._departures.replicas(load, target)
        if replicas > target:
            size = self._messages.draining(replicas, target)
            return Decision(replicas, size.reason, size.message, target, recheck_in=NOTICE / 2)
        size = self._messages.settled(wanted, target, autoscaling, load.at)
        recheck_in = self._recheck_in(load, self._delay.ends_in(load.at, delay=delay))
        return Decision(target, size.reason, size.message, None, recheck_in)

    def _measure(self, load: Load, drain_time: float) -> None:
        self._shares.observe(load, explained=bool(load.hindrance))
        self._hindrance = load.hindrance
        if self._shares.failed.value > _MOSTLY_FAILING:
            self._hindrance = Reason.WORK_FAILING
        elif self._shares.postponed.value > NEARLY_ALL:
            self._hindrance = Reason.THROTTLED
        if self._hindrance:
            self._recovered_at = load.at + _RECOVERY
        # What was measured before the trouble is the best guide to the time after it.
        telling = load.at >= self._recovered_at
        if step := self._flow.step(load):
            self._step = step
            self._arrivals.add(step.arrived, step.seconds, drain_time=drain_time)
            self._arrived.add(step.arrived, step.seconds, width=_REPORTED_WINDOW)
            self._completed.add(step.completed, step.seconds, width=_REPORTED_WINDOW)
            self._failed.add(step.failed, step.seconds, width=_REPORTED_WINDOW)
            if step.arrived or step.completed or step.failed:
                remembered_for = _REPORTED_WINDOW + (RECENT if step.failed else 0)
                self._fades_at = max(self._fades_at, load.at + remembered_for)
            if telling:
                self._throughput.add(step)
                self._bottleneck.add(step)
        self._pods.observe(
            load, completed=bool(step and step.completed), restarting=len(self._flow.restarting)
        )
        if telling:
            self._capacity = self._throughput.capacity(load, patience=drain_time)

    def _wanted(self, autoscaling: Autoscaling, load: Load) -> Size:
        step, capacity, arrivals = self._step, self._capacity, self._arrivals.rate
        if not (load.work or arrivals or (step and (step.arrived or step.completed))):
            return HOLDING if load.held else IDLE
        drain_time = autoscaling.target_drain_time.seconds
        if capacity is None:
            # Slow entries may share a worker, so the memory only ever lowers the size.
            each = max(math.ceil(self._remembered * drain_time), autoscaling.backlog_per_replica)
            return self._messages.guessed(max(1, math.ceil(load.work / each)), each)
        need = demand.measured(
            load,
            capacity,
            arrivals=arrivals,
            drain_time=drain_time,
            start_time=self._pods.start_time,
            saturated=bool(step and step.saturated),
            ready=self._pods.ready,
        )
        replicas = need.comfortable if need.least > load.replicas else min(need.comfortable, load.replicas)
        size = self._messages.sized(max(1, replicas), need.reason, autoscaling, arrivals, capacity)
        return replace(size, spare=max(0, size.replicas - max(1, need.enough)))

    def _limited(self, autoscaling: Autoscaling, load: Load, size: Size) -> Size:
        bottleneck = self._bottleneck
        if bottleneck.ceiling and bottleneck.limit < min(size.replicas, autoscaling.max_replicas):
            size = self._messages.bottleneck(bottleneck.limit, bottleneck.ceiling, bottleneck.throughput)
        if self._hindrance and size.replicas >= max(1, load.replicas):
            size = hindered(load, self._hindrance)
        elif 0 < load.replicas < size.replicas:
            size = self._pods.brake(load) or size
        if size.replicas > autoscaling.max_replicas:
            return self._messages.at_maximum(autoscaling)
        if size.replicas < autoscaling.min_replicas:
            return self._messages.at_minimum(autoscaling)
        return size

    def _recheck_in(self, load: Load, delay_ends_in: float) -> float | None:
        step = self._step
        if self._arrivals.rate or (step and (step.arrived or step.completed)):
            return 1.0
        due = [delay_ends_in]
        if load.work or self._arrived.rate or self._completed.rate:
            due.append(BUSY_RECHECK)
        if load.replicas and load.at < self._warm_at:
            due.append(self._warm_at - load.at)
        return min(filter(math.isfinite, due), default=None)
