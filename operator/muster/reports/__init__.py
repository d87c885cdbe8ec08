"""What `muster status`, `explain` and `doctor` say. Each reads the cluster once and changes nothing."""
