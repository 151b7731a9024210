"""Autoscaling, in a simulator and side by side with KEDA."""
