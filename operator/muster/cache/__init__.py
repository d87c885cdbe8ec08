"""What the operator has seen of the cluster, and the two ends of a controller: a `WorkloadView` in, `Changes` out."""
