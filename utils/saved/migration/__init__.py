"""Bring a saved run to today's format as it is read. No other package knows of earlier formats.

Format 0 stands for lm-eval's own `qasper` tasks, run without the pack. A run passes through the
step of its own format and of every later one. This is a record of what was released, so it must not
follow changes to the YAMLs.
"""
