"""Stage 4: replies become scores and findings, which are saved with a signature."""
