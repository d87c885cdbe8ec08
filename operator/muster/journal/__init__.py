"""The scheduler's input log and each Workload's history. Nothing that the operator decides is ever read from here."""
