"""The life of a run: its PodGroup, pinning and ungating its members, and noticing when it fails."""
