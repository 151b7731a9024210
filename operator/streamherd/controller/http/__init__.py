"""The operator's port: probes, metrics and the plugin's requests."""
