"""What the YAMLs beside this file name with `!function`. docs/python.md lists what it imports."""

import runpy
from pathlib import Path

# In the pack's own tasks folder, use the clone's code. A copy elsewhere uses the installed seekqa.
_tasks = Path(__file__).parents[1]
if (_tasks / "bootstrap.py").is_file() and (_tasks / "qaspercut").is_dir():
    runpy.run_path(str(_tasks / "bootstrap.py"))

from seekqa import (
    SeekqaTask,
    load_captioned_papers,
    load_papers,
    over_dataset,
    qasper_evidence,
    qasper_full,
)

every_question = over_dataset(qasper_full.every_question)
score_qasper_full = qasper_full.score_qasper_full
span_visible = qasper_full.span_visible
evidence_recall = qasper_full.evidence_recall

numbered_passages = over_dataset(qasper_evidence.numbered_passages)
score_qasper_evidence = qasper_evidence.score_qasper_evidence
evidence_visible = qasper_evidence.evidence_visible
