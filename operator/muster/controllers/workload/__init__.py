"""A Workload's quota: reserving it, holding a Workload back, and giving it back. Start at `controller.py`."""
