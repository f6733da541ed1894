"""The `SavedRun`, a reader for each source of runs, and the rules for comparing them."""
