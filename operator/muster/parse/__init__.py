"""The edge: Kubernetes JSON becomes the typed values of the scheduler here, once."""
