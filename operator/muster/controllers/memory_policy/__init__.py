"""OOM kills and MemoryPolicy rollouts. Start at `controller.py`. `muster.agent` is the node's side."""
