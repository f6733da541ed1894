"""qaspercut and QuAC tasks for lm-evaluation-harness.

`diff` and `score` load on first use, so that the tasks import nothing that lm-eval lacks.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .messages import SeekqaError

if TYPE_CHECKING:
    from .analysis.compare import diff
    from .analysis.rescore import score

__all__ = ["SeekqaError", "diff", "score", "tasks_path"]

_LAZY = {"diff": ".analysis.compare", "score": ".analysis.rescore"}


def tasks_path() -> Path:
    """The folder to give lm-eval as its include path."""
    package = Path(__file__).resolve().parent
    installed = package / "tasks"
    return installed if installed.is_dir() else package.parent / "tasks"


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
