"""A resource's workers in Kubernetes."""
