"""A Kubernetes operator and worker library for Redis Streams consumer groups."""
