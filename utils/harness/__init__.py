"""The lm-eval task. `task.py` has the run, and the modules beside it have its steps."""

import re
import sys
from importlib.metadata import version
from types import TracebackType

from ..messages import SeekqaError, error_line

_OLDEST, _TOO_NEW = (0, 4, 13), (0, 5)
_stock_excepthook = sys.excepthook


def _excepthook(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    if isinstance(error, SeekqaError | KeyboardInterrupt):
        print(error_line(error), file=sys.stderr)
    else:
        _stock_excepthook(kind, error, trace)


# lm-eval's own command has no handler, so it would bury the pack's one line under a traceback.
_main_package = getattr(sys.modules["__main__"], "__package__", "")
if "lm_eval.__main__" in sys.modules or _main_package == "lm_eval":
    sys.excepthook = _excepthook

# Checked here, before any module of this package imports a name that another release lacks.
if not _OLDEST <= tuple(map(int, re.findall(r"\d+", version("lm_eval"))[:3])) < _TOO_NEW:
    raise SeekqaError(
        f"lm-eval {version('lm_eval')} is not supported. Run: pip install 'lm-eval>=0.4.13,<0.5'"
    )
