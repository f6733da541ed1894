"""QASPER and QuAC tasks for lm-evaluation-harness.

Names load on first use: the tasks import nothing that lm-eval lacks, and the commands start fast.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .messages import SeekqaError

if TYPE_CHECKING:
    from .analysis.diff import diff
    from .analysis.score import score
    from .analysis.table import table
    from .harness.splits import load_captioned_papers, load_dialogues, load_papers, over_dataset
    from .harness.task import SeekqaTask
    from .metrics.answer import first_line, line_has_ended
    from .protocols.scoring import scorer

__all__ = [
    "SeekqaError", "SeekqaTask", "diff", "first_line", "line_has_ended", "load_captioned_papers",
    "load_dialogues", "load_papers", "over_dataset", "score", "scorer", "table", "tasks_path",
]  # fmt: skip

_LAZY = {
    ".analysis.diff": ["diff"],
    ".analysis.score": ["score"],
    ".analysis.table": ["table"],
    ".harness.splits": ["load_captioned_papers", "load_dialogues", "load_papers", "over_dataset"],
    ".harness.task": ["SeekqaTask"],
    ".metrics.answer": ["first_line", "line_has_ended"],
    ".protocols.scoring": ["scorer"],
}


def tasks_path() -> Path:
    """The folder to give lm-eval as its include path."""
    package = Path(__file__).resolve().parent
    installed = package / "tasks"
    return installed if installed.is_dir() else package.parent / "tasks"


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
