"""QASPER and QuAC tasks for lm-evaluation-harness. docs/reference/python.md has these names.

Names load on first use: the tasks import nothing that lm-eval lacks, and the commands start fast.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .messages import SeekqaError

if TYPE_CHECKING:
    from .analysis.diff import diff
    from .analysis.questions import questions
    from .analysis.table.compute import table
    from .harness.builtin import BuiltinTask
    from .harness.evaluate import evaluate
    from .harness.family import Family
    from .harness.splits import (
        load_captioned_papers,
        load_dialogues,
        load_helm_dialogues,
        load_papers,
        over_dataset,
    )
    from .harness.task import SeekqaTask
    from .metrics.answer import first_line, line_has_ended
    from .metrics.statistics import heq_d, heq_d_stderr, mean
    from .outside.export import export
    from .outside.recall import recall
    from .outside.score import score
    from .protocols import qasper_evidence, qasper_full, quac
    from .protocols import qaspercut as qasper
    from .protocols import quac_helm as helm
    from .protocols.scoring import scorer

__version__ = "0.6.0"

__all__ = [
    "BuiltinTask", "Family", "SeekqaError", "SeekqaTask", "diff", "evaluate", "export",
    "first_line", "helm", "heq_d", "heq_d_stderr", "line_has_ended", "load_captioned_papers",
    "load_dialogues", "load_helm_dialogues", "load_papers", "mean", "over_dataset", "qasper",
    "qasper_evidence", "qasper_full", "quac", "questions", "recall", "score", "scorer", "table",
    "tasks_path",
]  # fmt: skip

_NAMES_BY_MODULE = {
    ".analysis.diff": "diff",
    ".analysis.questions": "questions",
    ".analysis.table.compute": "table",
    ".harness.builtin": "BuiltinTask",
    ".harness.splits": "load_captioned_papers load_dialogues load_helm_dialogues load_papers "
    "over_dataset",
    ".harness.family": "Family",
    ".harness.task": "SeekqaTask",
    ".harness.evaluate": "evaluate",
    ".metrics.answer": "first_line line_has_ended",
    ".metrics.statistics": "heq_d heq_d_stderr mean",
    ".outside.export": "export",
    ".outside.recall": "recall",
    ".outside.score": "score",
    ".protocols.scoring": "scorer",
}
_PROTOCOL_MODULES = {
    "helm": ".protocols.quac_helm",
    "qasper": ".protocols.qaspercut",
    "qasper_evidence": ".protocols.qasper_evidence",
    "qasper_full": ".protocols.qasper_full",
    "quac": ".protocols.quac",
}


def tasks_path() -> Path:
    """The folder to give lm-eval as its include path."""
    package = Path(__file__).resolve().parent
    installed = package / "tasks"
    return installed if installed.is_dir() else package.parent / "tasks"


def __getattr__(name: str) -> Any:
    if name in _PROTOCOL_MODULES:
        return import_module(_PROTOCOL_MODULES[name], __name__)
    for module, names in _NAMES_BY_MODULE.items():
        if name in names.split():
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
