"""The edge: Kubernetes JSON becomes the typed values of the core here, once."""
