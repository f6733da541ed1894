"""How a model is asked: how it reads a prompt, what it does with a request, and what it replies.

`base.py` says what a run needs of a backend, and `registry.py` picks the class for a model.
"""
