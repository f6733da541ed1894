"""Backends that load the model in this process."""
