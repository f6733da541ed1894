"""Work with no model in the process: `seekqa export`, `score` and `recall`."""
