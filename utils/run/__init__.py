"""One run: plan, try, ask, score and sign."""
