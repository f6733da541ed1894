"""A study as a figure for print: curves with `--by`, and otherwise rows of dots."""
