"""Pure decisions: no I/O, no clock. Start reading at `cycle.py`."""
