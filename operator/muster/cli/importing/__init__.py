"""Turns the objects of a Kueue installation into Muster's, and accounts for what has no equal."""
