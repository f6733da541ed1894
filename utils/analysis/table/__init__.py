"""`seekqa table`: scores of many runs, computed first and then rendered as text or a figure."""
