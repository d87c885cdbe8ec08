"""Dynamic Resource Allocation: the Pods' ResourceClaims, and DevicePolicies. Start at `controller.py`."""
