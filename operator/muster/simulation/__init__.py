"""Runs a trace of jobs through the scheduler in virtual time. `player.py` is the heart of it."""
