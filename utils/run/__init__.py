"""A run: one model on one task. `run.py` has the run, and the modules beside it have its steps.

Nothing here imports lm-eval or knows of its hooks.
"""
