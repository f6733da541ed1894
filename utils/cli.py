"""The `seekqa` command: arguments in, text out. Each command imports only what it needs."""

import argparse
import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import tasks_path
from .catalog import TASKS
from .messages import SeekqaError, visible

_FETCHABLE = {
    "qasper": ("qasper", "validation"),
    "quac": ("quac", "validation"),
    "quac-train": ("quac", "train"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a narrow code page must not lose a report
        sys.stdout.reconfigure(errors="backslashreplace")
    # Scanning torch's modules or a run's samples for garbage is a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        if words[:1] == ["run"]:  # every flag after it is lm-eval's
            _run(words[1:])
        else:
            arguments = _parser().parse_args(words)
            arguments.command(arguments)
        sys.stdout.flush()
    except SeekqaError as error:
        print(f"seekqa: error: {visible(str(error))}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="seekqa", description="qaspercut and QuAC for lm-eval.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    path = commands.add_parser("path", help="print the folder for lm-eval's --include_path")
    path.set_defaults(command=lambda _: print(tasks_path()))

    fetch = commands.add_parser("fetch", help="download and verify the official data")
    fetch.add_argument("--only", nargs="+", choices=_FETCHABLE, default=list(_FETCHABLE))
    fetch.set_defaults(command=_fetch)

    commands.add_parser("run", help="lm-eval's command line, with the tasks and hf-fast preset")

    diff = commands.add_parser("diff", help="compare the tasks of one run, or two runs")
    diff.add_argument("a", metavar="A", help="an lm-eval output folder or results file")
    diff.add_argument("b", metavar="B", nargs="?", help="a second one")
    diff.add_argument("--tasks", metavar="X,Y", help="compare this pair only")
    diff.add_argument("--html", metavar="FILE", type=Path, help="also write a report page")
    output = diff.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--markdown", action="store_true", help="print Markdown")
    diff.set_defaults(command=_diff)

    score = commands.add_parser("score", help="score saved replies without a model")
    score.add_argument("replies", metavar="FILE", help="lm-eval, OpenCompass or QuAC predictions")
    score.add_argument("--task", required=True, choices=TASKS)
    score.add_argument("--data", help="as the tasks' setting (default: SEEKQA_DATA, or official)")
    score.add_argument("--stop-seed", type=int, help="for quac (default: as logged, or 0)")
    score.add_argument("--json", action="store_true", help="print JSON")
    score.set_defaults(command=_score)
    return parser


def _run(lm_eval_arguments: list[str]) -> None:
    from .harness.launcher import run

    run(lm_eval_arguments)


def _fetch(arguments: argparse.Namespace) -> None:
    from .data.official import OFFICIAL_FILES, download

    for name in arguments.only:
        file = OFFICIAL_FILES[_FETCHABLE[name]]
        print(f"{file.download_name}: {download(file)}")


def _diff(arguments: argparse.Namespace) -> None:
    from .analysis.compare import diff
    from .analysis.tables import diff_text

    result = diff(arguments.a, arguments.b, arguments.tasks)
    if arguments.html:
        from .analysis.report import write_report

        write_report(result, arguments.html.expanduser())
    if arguments.json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        print(diff_text(result, markdown=arguments.markdown))


def _score(arguments: argparse.Namespace) -> None:
    from .analysis.rescore import score
    from .analysis.tables import score_text

    result = score(arguments.replies, arguments.task, arguments.data, arguments.stop_seed)
    print(json.dumps(result, indent=2) if arguments.json else score_text(result))
