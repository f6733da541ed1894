"""What the YAMLs beside this file name with `!function`."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "bootstrap.py"))

from seekqa.harness.splits import load_papers, over_dataset
from seekqa.harness.task import SeekqaTask
from seekqa.metrics.aggregate import mean
from seekqa.protocols import qaspercut as qasper
from seekqa.protocols.qaspercut import answer_visible, score_qasper

TASK = "task"  # see family/README.md
cut_at_evidence = over_dataset(qasper.cut_at_evidence)
whole_paper = over_dataset(qasper.whole_paper)
abstract_only = over_dataset(qasper.abstract_only)
