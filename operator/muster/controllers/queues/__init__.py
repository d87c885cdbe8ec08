"""The status and the metrics of ClusterQueues, LocalQueues and Cohorts."""
