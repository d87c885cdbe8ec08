"""One package for each controller. They do not import each other; the files beside this one put them together.

reconciler.py        reads one Workload from the cache, and sends its next write
next_step.py         asks every controller, phase by phase, and merges what they want
precedence.py        says who wins a conflict
scheduler_feed.py    tells the scheduler what has changed; `scheduling_loop.py` runs it
"""
