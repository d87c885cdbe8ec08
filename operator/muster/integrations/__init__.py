"""An adapter per job kind, and what keeps a job and its Workload in step."""
