"""Which runs may be evicted for a waiting Workload, and the capacity that is then nominated for it."""
