"""Work on saved runs and replies. No model is loaded, and no task imports this."""
