"""lm-eval's `qasper` tasks with nothing of the pack in them, reading the sample as Hub rows."""

from datasets import Dataset
from lm_eval import simple_evaluate
from lm_eval.tasks._yaml_loader import load_yaml

from .records import DEV, hub_papers
from .running import BUILTIN_QASPER, manager


def evaluate_stock(model, **flags):
    splits = {
        "validation": Dataset.from_list(hub_papers(DEV)),
        "train": Dataset.from_list(hub_papers("qasper-train-v0.3.json")),
    }
    tasks = [
        load_yaml(BUILTIN_QASPER / name) | {"custom_dataset": lambda **_: splits}
        for name in ("bool.yaml", "freeform.yaml")
    ]
    return simple_evaluate(
        model=model, tasks=tasks, task_manager=manager(), bootstrap_iters=0, **flags
    )
