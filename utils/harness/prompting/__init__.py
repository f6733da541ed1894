"""Stage 2: the data becomes docs, and each doc a prompt that fits the window."""
