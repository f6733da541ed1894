"""What the YAMLs beside this file name with `!function`. The Python reference lists its imports."""

import runpy
from pathlib import Path

# In the pack's own tasks folder, use the clone's code. A copy elsewhere uses the installed seekqa.
_tasks = Path(__file__).parents[1]
if (_tasks / "bootstrap.py").is_file() and (_tasks / "qaspercut").is_dir():
    runpy.run_path(str(_tasks / "bootstrap.py"))

from seekqa import (
    Family,
    SeekqaTask,
    helm,
    heq_d,
    heq_d_stderr,
    load_dialogues,
    load_helm_dialogues,
    mean,
    over_dataset,
    quac,
)

one_turn_each = over_dataset(quac.one_turn_each)
every_turn = over_dataset(quac.every_turn)
helm_turns = over_dataset(helm.helm_turns)
helm_shot_order = over_dataset(helm.helm_shot_order)

score_quac = quac.score_quac
score_quac_official = quac.score_quac_official
score_helm = helm.score_helm
