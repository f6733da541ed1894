"""What the YAMLs beside this file name with `!function`. The Python reference lists its imports."""

import runpy
from pathlib import Path

# In the pack's own tasks folder, use the clone's code. A copy elsewhere uses the installed seekqa.
_tasks = Path(__file__).parents[1]
if (_tasks / "bootstrap.py").is_file() and (_tasks / "qaspercut").is_dir():
    runpy.run_path(str(_tasks / "bootstrap.py"))

from seekqa import Family, SeekqaTask, load_papers, mean, over_dataset, qasper

cut_at_evidence = over_dataset(qasper.cut_at_evidence)
whole_paper = over_dataset(qasper.whole_paper)
abstract_only = over_dataset(qasper.abstract_only)

score_qasper = qasper.score_qasper
answer_visible = qasper.answer_visible
