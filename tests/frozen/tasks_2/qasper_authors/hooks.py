"""What the YAMLs beside this file name with `!function`."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "bootstrap.py"))

from seekqa.harness.splits import load_captioned_papers, load_papers, over_dataset
from seekqa.harness.task import SeekqaTask
from seekqa.protocols import qasper_evidence, qasper_full
from seekqa.protocols.qasper_evidence import evidence_visible, score_qasper_evidence
from seekqa.protocols.qasper_full import score_qasper_full, span_visible

every_question = over_dataset(qasper_full.every_question)
numbered_passages = over_dataset(qasper_evidence.numbered_passages)
