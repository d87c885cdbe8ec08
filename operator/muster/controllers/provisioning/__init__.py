"""Asks the cluster autoscaler for the nodes that a waiter lacks. `scheduler/scale_up.py` decides when."""
