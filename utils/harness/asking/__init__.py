"""Stage 3: prompts go to the model, and its replies come back."""
