"""The StreamConsumerGroup resource, as pydantic models."""
