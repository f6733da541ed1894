"""What every layer shares: the setup and its signature, a task's description, a question."""
