"""Decides which Workloads are admitted, where, and who is preempted. No I/O and no clock. Start at `cycle.py`."""
