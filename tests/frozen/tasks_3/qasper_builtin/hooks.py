"""What the YAMLs beside this file name with `!function`. docs/python.md lists what it imports."""

import runpy
from pathlib import Path

# In the pack's own tasks folder, use the clone's code. A copy elsewhere uses the installed seekqa.
_tasks = Path(__file__).parents[1]
if (_tasks / "bootstrap.py").is_file() and (_tasks / "qaspercut").is_dir():
    runpy.run_path(str(_tasks / "bootstrap.py"))

from seekqa import BuiltinTask, load_papers
