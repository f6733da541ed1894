"""What every layer shares: the set-up and its signature, a task's description, a question."""
