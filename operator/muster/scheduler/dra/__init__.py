"""Which devices exist, who holds them, and how many Pods each node has devices for. Start at `inventory.py`."""
