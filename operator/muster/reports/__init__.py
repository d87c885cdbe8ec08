"""What `muster status` and `muster explain` say. It reads the cluster once, asks the scheduler, and changes nothing."""
