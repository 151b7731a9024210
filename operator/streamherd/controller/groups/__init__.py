"""A resource's consumer groups in Redis, one for each stream."""
