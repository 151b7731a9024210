"""Benchmarks. Each says in its help what it measures."""
