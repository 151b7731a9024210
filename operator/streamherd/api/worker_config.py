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

    def as_variable(self) -> str:
        """A field that 0.1.0 lacked is left out at its default, or an upgrade would restart every pod."""
        usual = self.retry.max_outage.seconds == Retry().max_outage.seconds
        return self.model_dump_json(exclude_none=True, exclude={"retry": {"max_outage"}} if usual else None)
