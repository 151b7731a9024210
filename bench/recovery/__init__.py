"""How soon, and at what cost to Redis, the entries of a dead worker are recovered."""
