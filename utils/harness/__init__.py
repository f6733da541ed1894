"""What lm-eval loads by name: the task classes and data loaders of the YAMLs, and `hf-fast`.

A task here reads its YAML and makes its docs. It leaves the asking to a `Run`, in `run/run.py`.
"""

from .. import adapter  # noqa: F401 (It checks lm-eval's version, before anything imports from it.)
