"""`seekqa diff`: two runs on their shared questions, computed first and then put into words."""
