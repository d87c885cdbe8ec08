"""One package for each reconciler: read the cache, decide purely, write the difference."""
