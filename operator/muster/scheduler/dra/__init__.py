"""DRA devices: which exist, which are allocated, and how many Pods each node has devices for. See `inventory.py`."""
