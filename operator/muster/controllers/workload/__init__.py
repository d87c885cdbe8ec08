"""Feeds the core, commits its decisions, and takes each Workload through its stages. Start at `stages`."""
