"""Examines a cluster for what would keep Muster from working, and says how to fix each thing."""
