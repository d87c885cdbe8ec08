"""Which waiting Workload is tried next, and when one that did not fit is tried again."""
