"""Stop, and say so, when the installed lm-eval is not what the adapter was written for."""

import re
from importlib.metadata import version
from typing import Any

from ..messages import SeekqaError

_OLDEST = (0, 4, 13)
_TOO_NEW = (0, 5)


def require_supported_version() -> None:
    installed = version("lm_eval")
    numbers = tuple(int(number) for number in re.findall(r"\d+", installed)[:3])
    if not _OLDEST <= numbers < _TOO_NEW:
        raise SeekqaError(
            f"lm-eval {installed} is not supported. Run: pip install 'lm-eval>=0.4.13,<0.5'"
        )


def lm_eval_has_changed(how: str) -> SeekqaError:
    """The error for an lm-eval in which something that the adapter needs is no longer there."""
    return SeekqaError(
        f"lm-eval {version('lm_eval')} has changed in a way that seekqa does not know: {how}. "
        "Scores could be wrong, so upgrade seekqa, or run: pip install lm-eval==0.4.13"
    )


def required(owner: object, name: str) -> Any:
    """An attribute of one of lm-eval's objects, without which a run must not go on."""
    if not hasattr(owner, name):
        raise lm_eval_has_changed(f"{type(owner).__name__} has no `{name}`")
    return getattr(owner, name)
