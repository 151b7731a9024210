"""A whole StreamConsumerGroup, as the API server sends it."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from streamherd.api import names
from streamherd.api.model import Model
from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import Spec
from streamherd.api.status import Status
from streamherd.api.text import printable

_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Metadata(Model):
    name: str
    namespace: str = "default"
    uid: str = ""
    generation: int = 0
    annotations: dict[str, str] = Field(default_factory=dict)

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        """Whether the resource that has this metadata asks for the same."""
        return (self.generation, self.annotations) == (metadata["generation"], metadata["annotations"])


class StreamConsumerGroup(Model):
    metadata: Metadata
    spec: Spec
    status: Status = Field(default_factory=Status)

    @property
    def paused(self) -> bool:
        return self._switch(names.PAUSED_ANNOTATION, self.spec.paused)

    @property
    def suspended(self) -> bool:
        return self._switch(names.SUSPEND_ANNOTATION, self.spec.suspend)

    def _switch(self, annotation: str, otherwise: bool) -> bool:
        written = self.metadata.annotations.get(annotation)
        if written is None:
            return otherwise
        try:
            return _SWITCH[written.strip().lower()]
        except KeyError:
            message = f'The annotation {annotation} is "{printable(written)}". Set it to "true" or "false".'
            raise Problem(Reason.INVALID_ANNOTATION, message) from None
