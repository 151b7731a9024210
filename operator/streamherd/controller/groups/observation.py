"""What the steps on one stream plan from."""

from dataclasses import dataclass

from streamherd.api.spec import Spec, Stream
from streamherd.policy.redelivery import Redelivery
from streamherd.policy.snapshot import GroupSnapshot
from streamherd.streams.group import Group


@dataclass(frozen=True, slots=True)
class Observation:
    stream: Stream
    spec: Spec
    group: Group
    snapshot: GroupSnapshot
    asked_at: float
    """By the operator's wall clock, just before the snapshot was asked for."""
    in_touch_for: float
    redelivery: Redelivery
