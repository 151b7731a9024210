"""Deleting the worker pods that only a new pod can mend."""

from collections.abc import Sequence

from streamherd.api.resource import StreamConsumerGroup
from streamherd.controller.context import Context
from streamherd.controller.plan import Action
from streamherd.kube.inventory import Key
from streamherd.policy.summary import ObservedStream


class Replacer:
    def __init__(self, context: Context, key: Key) -> None:
        self._context, self._key = context, key

    def plan(self, resource: StreamConsumerGroup, streams: Sequence[ObservedStream]) -> Action | None:
        return None
