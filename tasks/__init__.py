"""The task definitions. Give this folder to lm-eval as its include path."""
