"""What the operator last saw of one resource, for whoever shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamherd.api.spec import Spec
from streamherd.api.status import Status
from streamherd.policy.snapshot import GroupSnapshot


@dataclass(frozen=True, slots=True)
class Report:
    spec: Spec
    status: Status
    """As of the latest pass, which may be newer than what the API server has."""
    snapshots: Mapping[str, GroupSnapshot] = field(default_factory=dict)
    """By stream name. Empty while Redis is out of reach."""
