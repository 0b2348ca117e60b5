"""From a plan to graded episodes. Start with `runner.py`."""
