"""Preemption and nominations. `victims.py` chooses whom to evict, by the rules of `policy.py`."""
