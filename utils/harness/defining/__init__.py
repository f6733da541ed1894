"""Stage 1: a YAML, its hooks and the user's settings become a task's definition."""
