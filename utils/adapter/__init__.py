"""All that leans on what lm-eval keeps private or does not document.

No other package patches lm-eval, reads its callers or touches its `Instance`. Each thing that is
leaned on has a test in `tests/adapter/`, and a run stops if the installed lm-eval lacks it.
"""

from .contract import require_supported_version
from .errors import print_errors_in_one_line

print_errors_in_one_line()
# This comes before any module imports a name that another release of lm-eval lacks.
require_supported_version()
