"""Backends that send their requests to a server."""
