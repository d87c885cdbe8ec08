"""Turns Kubernetes' JSON into the scheduler's typed values, once, where it enters."""
