"""From an admitted Workload to a PodGroup and running Pods. Start at `controller.py`."""
