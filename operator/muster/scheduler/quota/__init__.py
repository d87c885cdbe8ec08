"""Quota: the tree of cohorts, the choice of flavors, and what each run is charged."""
