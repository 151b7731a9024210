"""From a resource's `redis` field to a shared client."""
