"""The kinds of job that Muster queues. `kind.py` says what a kind provides, and `registry.py` lists them."""
