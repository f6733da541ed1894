"""What the YAMLs beside this file name with `!function`."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "bootstrap.py"))

from seekqa import helm, quac
from seekqa.harness.splits import load_dialogues, load_helm_dialogues, over_dataset
from seekqa.harness.task import SeekqaTask
from seekqa.metrics.aggregate import heq_d, heq_d_stderr, mean
from seekqa.metrics.scorers import score_helm, score_quac, score_quac_official

one_turn_each = over_dataset(quac.one_turn_each)
every_turn = over_dataset(quac.every_turn)
helm_turns = over_dataset(helm.helm_turns)
helm_shot_order = over_dataset(helm.helm_shot_order)
