"""A study's scores with their intervals, drawn for print."""
