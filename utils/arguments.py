"""The flags of the `seekqa` command, and the values that they stand for."""

import argparse
import json
import re
from typing import Any

from .messages import SeekqaError
from .records.setup import NAMES_BY_KEY, SETTINGS, UNKNOWN_OUTSIDE

FETCHABLE = {
    "qasper": ("qasper", "validation"),
    "qasper-test": ("qasper", "test"),
    "quac": ("quac", "validation"),
    "quac-train": ("quac", "train"),
}
_SETTING_FLAGS = {key: SETTINGS[name].help for key, name in NAMES_BY_KEY.items()} | {
    "tokenizer": "the model's tokenizer, which counts the budget"
}
_A_RUN = "an lm-eval output folder or results file"


def parse(words: list[str]) -> argparse.Namespace:
    """Every flag may be spelled with `-` as well as with `_`."""
    end = words.index("--") if "--" in words else len(words)
    flag = re.compile(r"(?<=^--)[a-z_-]+(?==|$)")
    respelled = [flag.sub(lambda name: name[0].replace("-", "_"), word) for word in words[:end]]
    return _parser().parse_args(respelled + words[end:])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="seekqa", description="QASPER and QuAC for lm-eval.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    commands.add_parser("path", help="print the folder for lm-eval's --include_path")

    fetch = commands.add_parser("fetch", help="download and verify the official data")
    fetch.add_argument("--only", nargs="+", choices=FETCHABLE, default=list(FETCHABLE))

    commands.add_parser("run", help="lm-eval's command line, with the tasks and hf-fast preset")

    table = commands.add_parser("table", help="a table of models and tasks from any number of runs")
    table.add_argument("runs", metavar="RUN", nargs="+", help=f"{_A_RUN}, or a folder of them")
    table.add_argument("--tasks", metavar="X,Y", help="these tasks only, in this order")
    table.add_argument("--metric", metavar="M,N", help="in place of each task's main one")
    table.add_argument(
        "--by",
        metavar="NAME",
        help="a column for each value of a setting (budget, context, window, shots, step "
        "and others), or for each group of questions "
        "(answer_type, turn, length, evidence_position)",
    )
    table.add_argument("--rows", choices=["model", "setup"], default="model", help="what a row is")
    table.add_argument(
        "--where", metavar="FACTOR=A,B", action="append", help="these runs only; != leaves them out"
    )

    recall = commands.add_parser(
        "recall", help="a table of retrievers' evidence recall, with no model"
    )
    recall.add_argument("contexts", metavar="CONTEXT", nargs="+", help=_SETTING_FLAGS["context"])
    for name in ("budget", "top_passages"):
        recall.add_argument(f"--{name}", metavar="N,M", help=_SETTING_FLAGS[name])
    for name in ("data", "split", "tokenizer"):
        recall.add_argument(f"--{name}", help=_SETTING_FLAGS[name])
    recall.set_defaults(metadata=None)
    for command in (table, recall):
        command.add_argument("--plot", metavar="FILE", help="also draw it, as .pdf, .svg or .png")
        command.add_argument(
            "--names",
            metavar="OLD=NEW,...",
            action="append",
            default=[],
            help="rename values, in this order",
        )
        command.add_argument("--percent", action="store_true", help="print scores times 100")
        _add_formats(command, "markdown", "latex", "csv", "json")

    diff = commands.add_parser("diff", help="compare the tasks of one run, or two runs")
    report = commands.add_parser("report", help="write a page for error analysis")
    for command in (diff, report):
        command.add_argument("a", metavar="A", help=_A_RUN)
        command.add_argument("b", metavar="B", nargs="?", help="a second one")
        command.add_argument("more", nargs="*", help=argparse.SUPPRESS)
    diff.add_argument("--tasks", metavar="X,Y", help="compare this pair only")
    diff.add_argument("--html", metavar="FILE", help="also write a report page")
    _add_formats(diff, "markdown", "json")
    report.add_argument("--tasks", metavar="X[,Y]", help="this task or pair only")
    report.add_argument("--html", metavar="FILE", required=True, help="the page to write")

    export = commands.add_parser(
        "export", help="write a task's questions and prompts as JSON Lines"
    )
    _add_task(export)
    form = export.add_mutually_exclusive_group()
    form.add_argument("--openai_batch", metavar="MODEL", help="as requests for a batch API")
    form.add_argument("--qrels", action="store_true", help="the evidence, as TREC judgements")
    export.add_argument(
        "--gen_kwargs", metavar="K=V,...", help="other generation arguments; K=none leaves one out"
    )
    export.add_argument("--limit", metavar="N", type=int, help="the first N questions only")
    export.add_argument("--output_path", metavar="FILE", help="in place of standard output")

    score = commands.add_parser("score", help="score saved replies without a model")
    score.add_argument("replies", metavar="FILE", help="samples or predictions: JSON, CSV or TSV")
    _add_task(score)
    score.add_argument("--think_end_token", metavar="TEXT", help="score only what follows it")
    score.add_argument("--reply_key", metavar="NAME", help="the column that holds the replies")
    score.add_argument("--output_path", metavar="DIR", help="save a run for table, diff and report")
    _add_formats(score, "json")
    return parser


def _add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", required=True)
    parser.add_argument("--include_path", metavar="DIR", help="your variants")
    for name, meaning in _SETTING_FLAGS.items():
        parser.add_argument(f"--{name}", help=meaning)
    parser.add_argument("--metadata", metavar="K=V,...", help="settings as `seekqa run` takes them")


def _pairs(flag: str, text: str | None, has_lists: bool = False) -> dict[str, Any]:
    """As lm-eval's command line reads them."""
    from lm_eval.utils import simple_parse_args_string

    try:
        if (text := text or "").startswith("{"):
            return dict(json.loads(text))
        pairs = simple_parse_args_string(text)
        lists = (key for key in pairs if has_lists and str(pairs[key]).startswith("["))
        return dict(pairs | {key: json.loads(pairs[key]) for key in lists})
    except ValueError as error:
        raise SeekqaError(f"--{flag} is neither JSON nor key=value pairs ({error}).") from None


def generation_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return _pairs("gen_kwargs", arguments.gen_kwargs, has_lists=True)


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    given = _pairs("metadata", arguments.metadata)
    # lm-eval's parser reads `budget=none` as None, which the commands take for "not given".
    given |= {key: "none" for key in given.keys() & UNKNOWN_OUTSIDE if given[key] is None}
    flags = {name: getattr(arguments, name, None) for name in _SETTING_FLAGS}
    return dict(given) | {name: value for name, value in flags.items() if value is not None}


def _add_formats(parser: argparse.ArgumentParser, *formats: str) -> None:
    group = parser.add_mutually_exclusive_group()
    for name in formats:
        group.add_argument(f"--{name}", action="store_true", help=f"print as {name}")


def names_of(arguments: argparse.Namespace) -> dict[str, str]:
    """`OLD=NEW` renames a value, and `OLD` alone only places it. JSON allows commas in a name."""
    names: dict[str, str] = {}
    for text in arguments.names:
        if text.startswith("{"):
            names |= {key: str(value) for key, value in _pairs("names", text).items()}
        else:
            pairs = (pair.partition("=") for pair in text.split(","))
            names |= {old.strip(): new.strip() for old, _, new in pairs}
    return names
