"""The `seekqa` command: arguments in, text out.

Each command is one module, which has a `SUMMARY`, an `EXAMPLE`, `add_arguments` and `output`. It
imports what it needs only when it runs, so that `--help` and the light commands start quickly.
"""

import argparse
import atexit
import errno
import gc
import io
import os
import re
import sys
from collections.abc import Sequence

from .. import __version__
from ..messages import SeekqaError, error_line
from . import diff, export, fetch, path, recall, report, run, score, table
from .arguments import help_text

_COMMANDS = {
    "run": run,
    "table": table,
    "diff": diff,
    "report": report,
    "recall": recall,
    "export": export,
    "score": score,
    "fetch": fetch,
    "path": path,
}
_NAME_OF_FLAG = re.compile(r"(?<=^--)[a-z_-]+(?==|$)")
_INTERRUPTED = 130  # the shell's exit status for Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Without `argv`, the process is the command's."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A narrow code page must not lose the output.
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is None:
        _tune_process(words)
    try:
        _run_command(words)
    except (SeekqaError, KeyboardInterrupt) as error:
        print(error_line(error), file=sys.stderr)
        return 1 if isinstance(error, SeekqaError) else _INTERRUPTED
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):  # The first comes after `| head`.
            raise
        _give_up_output(error)
        return 1
    return 0


def _run_command(words: list[str]) -> None:
    if words[:1] == ["run"]:  # All that follows is for lm-eval's own parser.
        run.hand_over(words[1:])
        return
    arguments = _parser().parse_args(_with_underscores(words))
    for text in _COMMANDS[arguments.command].output(arguments):
        print(text, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="seekqa",
        description="Score models on QASPER and QuAC with lm-eval, and compare the runs.",
        epilog="`seekqa COMMAND --help` has each command's flags, and an example.",
    )
    parser.add_argument("--version", action="version", version=f"seekqa {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=help_text(module.SUMMARY, module.EXAMPLE),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
    return parser


def _with_underscores(words: list[str]) -> list[str]:
    """The words with `--output-path` respelled as `--output_path`, and so for every flag."""
    end = words.index("--") if "--" in words else len(words)
    flags = [
        _NAME_OF_FLAG.sub(lambda name: name[0].replace("-", "_"), word) for word in words[:end]
    ]
    return flags + words[end:]


def _tune_process(words: list[str]) -> None:
    # Scanning torch's modules or a run's samples for garbage would take a quarter of a command.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if words[:1] == ["recall"]:
        recall.tune_process()


def _give_up_output(error: OSError) -> None:
    """Close standard output after it has failed, or Python would try it again on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if error.errno == errno.ENOSPC:
        print(f"seekqa: error: {error.strerror}.", file=sys.stderr)
