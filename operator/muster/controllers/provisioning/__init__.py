"""Asks the cluster autoscaler for the nodes that a pending Workload lacks. Start at `controller.py`."""
