"""`muster simulate`: runs a trace of jobs through the scheduler in virtual time. Start at `simulator.py`."""
