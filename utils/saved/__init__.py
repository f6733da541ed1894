"""Read saved runs of any format, and decide which of them may be compared."""
