"""From the `data` setting to checked records: find the file, decode it, parse it."""
