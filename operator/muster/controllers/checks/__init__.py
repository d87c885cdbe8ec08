"""Admission checks. Start at `controller.py`."""
