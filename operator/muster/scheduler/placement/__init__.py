"""Finds nodes for whole gangs, by the rules of kube-scheduler. Start at `node_cache.py`."""
