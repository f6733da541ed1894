"""What the YAMLs beside this file name with `!function`."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "bootstrap.py"))

from seekqa.harness.builtin import BuiltinTask
from seekqa.harness.splits import load_papers
