"""Connecting to a server, a Cluster or Sentinel."""
