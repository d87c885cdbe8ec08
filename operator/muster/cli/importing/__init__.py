"""Turns the objects of a Kueue installation into Muster's, and reports what has no equivalent."""
