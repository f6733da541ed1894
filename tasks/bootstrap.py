"""Run by each hooks.py: in a clone, makes the clone's own `utils/` importable as `seekqa`."""

import importlib.util
import sys
from pathlib import Path

package = Path(__file__).resolve().parents[1] / "utils"

# Any project may have a `utils/`, so look for a file that only this pack's has.
if "seekqa" not in sys.modules and (package / "protocols" / "qaspercut.py").is_file():
    spec = importlib.util.spec_from_file_location("seekqa", package / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["seekqa"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["seekqa"])
