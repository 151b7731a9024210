"""Whether the work is getting done."""

from collections.abc import Mapping, Sequence

from streamherd.api.problem import Problem
from streamherd.api.resource import StreamConsumerGroup
from streamherd.api.status import WarningType
from streamherd.policy.pods import Pod
from streamherd.policy.summary import ObservedStream


class WorkHistory:
    def warnings(
        self,
        resource: StreamConsumerGroup,
        streams: Sequence[ObservedStream],
        pods: Mapping[str, Pod],
        now: float,
    ) -> dict[WarningType, Problem]:
        return {}
