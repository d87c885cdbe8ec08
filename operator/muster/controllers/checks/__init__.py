"""Admission checks: the state machine, and the built-in checks."""
