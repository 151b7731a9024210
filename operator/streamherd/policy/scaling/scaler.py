"""The decision: measure, size, brake, limit, delay, drain."""

from streamherd.api.spec import Autoscaling
from streamherd.policy.scaling import demand
from streamherd.policy.scaling.bottleneck import Bottleneck
from streamherd.policy.scaling.flow import BUSY_RECHECK, Flow, Step
from streamherd.policy.scaling.pods import Pods
from streamherd.policy.scaling.rates import Arrivals, Windows
from streamherd.policy.scaling.shrinking import NOTICE, Departures, RecentPeak
from streamherd.policy.scaling.signals import Decision, Load, Rates, Size
from streamherd.policy.scaling.throughput import Capacity, Throughput
from streamherd.policy.scaling.wording import Wording

_DEFAULT_DRAIN_TIME = Autoscaling().target_drain_time.seconds
_REPORTED_WINDOW = 5.0
# A scaler that finds a group running knows no rates, so it shrinks nothing this long, whatever the delay.
_WARM_UP = 30.0


class Scaler:
    """The memory of one group's load. It reads no clock and does no I/O."""

    def __init__(self) -> None:
        self._flow = Flow()
        self._arrivals = Arrivals()
        self._throughput = Throughput()
        self._pods = Pods()
        self._bottleneck = Bottleneck()
        self._departures = Departures()
        self._wording = Wording()
        self._arrived, self._completed = Windows(), Windows()
        self._step: Step | None = None
        self._capacity: Capacity | None = None
        self._peak: RecentPeak | None = None
        self._warm_at = 0.0

    @property
    def rates(self) -> Rates:
        capacity = self._capacity
        return Rates(self._arrived.rate, self._completed.rate, capacity.per_second if capacity else None)

    def observe(self, load: Load) -> None:
        """Measure a group whose size is somebody else's choice."""
        self._measure(load, _DEFAULT_DRAIN_TIME)
        self._peak = None

    def decide(self, autoscaling: Autoscaling, load: Load) -> Decision:
        self._measure(load, autoscaling.target_drain_time.seconds)
        delay = autoscaling.scale_down_delay.seconds
        if self._peak is None:
            self._peak = RecentPeak(load.replicas)
            self._warm_at = load.at + (_WARM_UP if load.replicas else 0)
        wanted = self._limited(autoscaling, load, self._wanted(autoscaling, load))
        self._peak.add(wanted.replicas, load.at, delay=delay)
        warm = load.at >= self._warm_at
        kept = self._peak.keeps(load.replicas, load.at, delay=delay) if warm else load.replicas
        target = min(max(wanted.replicas, kept), autoscaling.max_replicas)
        replicas = self._departures.replicas(load, target)
        if replicas > target:
            size = self._wording.draining(replicas, target)
            return Decision(replicas, size.reason, size.message, target, recheck_in=NOTICE / 2)
        size = self._wording.settled(wanted, target, autoscaling, load.at)
        return Decision(target, size.reason, size.message, None, self._recheck_in(load, self._peak, delay))

    def _measure(self, load: Load, drain_time: float) -> None:
        if step := self._flow.step(load):
            self._step = step
            self._arrivals.add(step.arrived, step.seconds, drain_time=drain_time)
            self._arrived.add(step.arrived, step.seconds, width=_REPORTED_WINDOW)
            self._completed.add(step.completed, step.seconds, width=_REPORTED_WINDOW)
            self._throughput.add(step)
            self._bottleneck.add(step)
        self._pods.observe(load, completed=bool(step and step.completed))
        self._capacity = self._throughput.capacity(load, patience=drain_time)

    def _wanted(self, autoscaling: Autoscaling, load: Load) -> Size:
        step, capacity, arrivals = self._step, self._capacity, self._arrivals.rate
        if not (load.work or arrivals or (step and (step.arrived or step.completed))):
            return self._wording.holding() if load.held else self._wording.idle()
        if capacity is None:
            need = demand.guessed(load, autoscaling.backlog_per_replica)
        else:
            need = demand.measured(
                load,
                capacity,
                arrivals=arrivals,
                drain_time=autoscaling.target_drain_time.seconds,
                start_time=self._pods.start_time,
                saturated=bool(step and step.saturated),
                ready=self._pods.ready,
            )
        replicas = need.comfortable if need.least > load.replicas else min(need.comfortable, load.replicas)
        return self._wording.sized(max(1, replicas), need.reason, autoscaling, arrivals, capacity)

    def _limited(self, autoscaling: Autoscaling, load: Load, size: Size) -> Size:
        bottleneck = self._bottleneck
        if bottleneck.ceiling and bottleneck.limit < min(size.replicas, autoscaling.max_replicas):
            size = self._wording.bottleneck(bottleneck.limit, bottleneck.ceiling, bottleneck.throughput)
        if 0 < load.replicas < size.replicas:
            size = self._pods.brake(load) or size
        if size.replicas > autoscaling.max_replicas:
            return self._wording.at_maximum(autoscaling)
        if size.replicas < autoscaling.min_replicas:
            return self._wording.at_minimum(autoscaling)
        return size

    def _recheck_in(self, load: Load, peak: RecentPeak, delay: float) -> float | None:
        step = self._step
        if self._arrivals.rate or (step and (step.arrived or step.completed)):
            return 1.0
        due = [peak.falls_in(load.at, delay=delay)]
        if load.work or self._arrived.rate or self._completed.rate:
            due.append(BUSY_RECHECK)
        if load.replicas and load.at < self._warm_at:
            due.append(self._warm_at - load.at)
        return min((seconds for seconds in due if seconds is not None), default=None)
