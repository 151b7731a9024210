"""A seeded run of faults against the real operator, workers and Redis, audited by an outside ledger."""
