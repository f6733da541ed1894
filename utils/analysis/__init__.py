"""Tables, figures, diffs and reports of saved runs.

No model is loaded, and no task imports this.
"""
