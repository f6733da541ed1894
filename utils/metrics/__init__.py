"""Pure functions from text to scores. They know nothing of files or of lm-eval."""
