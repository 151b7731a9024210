"""How many workers a group needs, and why. Deterministic: the time comes in with each `Load`."""

from streamherd.policy.scaling.scaler import Scaler
from streamherd.policy.scaling.signals import Decision, Load, MeasuredRates, WorkerLoad

__all__ = ["Decision", "Load", "MeasuredRates", "Scaler", "WorkerLoad"]
