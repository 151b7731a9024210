"""What a worker needs to know of the spec, handed over as JSON in one variable."""

from pydantic import Field

from streamherd.api.duration import PositiveDuration
from streamherd.api.model import Model
from streamherd.api.spec import DEFAULT_GRACE_PERIOD, Retry

VARIABLE = "STREAMHERD_CONFIG"


class WeightedStream(Model):
    name: str
    weight: int = Field(1, ge=1)


class WorkerConfig(Model):
    streams: list[WeightedStream] = Field(default_factory=list)
    retry: Retry = Field(default_factory=Retry)
    max_entry_age: PositiveDuration | None = None
    grace_period_seconds: int = DEFAULT_GRACE_PERIOD
