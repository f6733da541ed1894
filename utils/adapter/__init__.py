"""All contact with the insides of lm-eval."""
