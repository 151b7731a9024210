"""A whole StreamConsumerGroup, as the API server sends it."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from streamherd.api import names
from streamherd.api.model import Model
from streamherd.api.problem import Problem, Reason
from streamherd.api.spec import DeadLetter, Spec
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


class EarlierDeadLetter(DeadLetter):
    """Its `stream` is not the user's, but the one that status shows."""


class StreamConsumerGroup(Model):
    metadata: Metadata
    spec: Spec
    status: Status = Field(default_factory=Status)

    @model_validator(mode="after")
    def _keep_dead_letter_stream(self) -> Self:
        """The default is named for the first stream, and must not move when another becomes the first."""
        written, shown = self.spec.dead_letter or DeadLetter(), self.status.dead_letter_stream
        if shown and not written.stream:
            earlier = EarlierDeadLetter(stream=shown, retention=written.retention)
            # The model is frozen, and a validator cannot give back another.
            object.__setattr__(self, "spec", self.spec.model_copy(update={"dead_letter": earlier}))
        return self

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
