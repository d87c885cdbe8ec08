"""One file for each kind of job that Muster queues. `kind.py` says what goes in one, and `registry.py` lists them."""
