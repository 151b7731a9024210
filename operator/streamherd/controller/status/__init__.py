"""From a pass's result to status and Events."""
