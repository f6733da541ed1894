"""Let the pack's errors end the `lm_eval` command in one line, as they end `seekqa`."""

import sys
from types import TracebackType

from ..messages import SeekqaError, error_line


def print_errors_in_one_line() -> None:
    """lm-eval's command has no handler, so it would bury the pack's line under a traceback.

    In any other program, errors are left to that program.
    """
    main_package = getattr(sys.modules["__main__"], "__package__", "")
    is_lm_evals_command = "lm_eval.__main__" in sys.modules or main_package == "lm_eval"
    if not is_lm_evals_command:
        return
    print_traceback = sys.excepthook

    def print_error(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        if isinstance(error, SeekqaError | KeyboardInterrupt):
            print(error_line(error), file=sys.stderr)
        else:
            print_traceback(kind, error, trace)

    sys.excepthook = print_error
