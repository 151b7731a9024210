"""init: from a Deployment and what surrounds it to a StreamConsumerGroup."""
