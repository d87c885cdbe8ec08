"""A log of the scheduler's inputs and decisions, and of each Workload's history. The operator never reads it."""
