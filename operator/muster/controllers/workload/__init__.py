"""Feeds the scheduler, commits its decisions, and takes each Workload through its stages. Start at `stages`."""
