"""One module for each protocol: its docs, how it takes an answer, and its scorer."""
