"""Makes a run's claims say what was decided, and records what kube-scheduler then allocated."""
