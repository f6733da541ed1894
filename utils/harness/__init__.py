"""Everything that touches lm-eval's classes."""
