"""The flags that several commands share."""

import argparse
import textwrap
from collections.abc import Iterable
from typing import Any

from ..messages import SeekqaError
from ..records.setup import NAMES_BY_KEY, SETTINGS, UNKNOWN_OUTSIDE

A_RUN = "an output folder or a results file"
# The help of each setting's flag.
SETTING_HELP = {key: SETTINGS[name].help for key, name in NAMES_BY_KEY.items()}
SETTING_HELP["tokenizer"] = "the model's tokenizer, which counts a budget or a window"

_FORMAT_HELP = {
    "markdown": "print as Markdown",
    "latex": "print as LaTeX, which needs booktabs",
    "csv": "print as CSV, with one record for each score",
    "json": "print as JSON",
}


def help_text(summary: str, example: str) -> str:
    return f"{textwrap.fill(summary, 80)}\n\nexample:\n  {example}"


def add_formats(parser: argparse.ArgumentParser, *formats: str) -> None:
    group = parser.add_mutually_exclusive_group()
    for name in formats:
        group.add_argument(f"--{name}", action="store_true", help=_FORMAT_HELP[name])


def add_where(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        metavar="NAME=A,B",
        action="append",
        help="only the runs with these values of model, task or a setting; != leaves them out",
    )


def add_two_runs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help=A_RUN)
    parser.add_argument("b", metavar="B", nargs="?", help="a second one")
    parser.add_argument("more", nargs="*", help=argparse.SUPPRESS)  # only for a better error
    add_where(parser)


def refuse_third_run(arguments: argparse.Namespace) -> None:
    if arguments.more:
        raise SeekqaError("This command takes one run or two. For more, use `seekqa table`.")


def add_task(parser: argparse.ArgumentParser) -> None:
    """Add `--task`, and a flag for each setting."""
    parser.add_argument("--task", required=True, help="such as qasper_full or quac_all_turns")
    parser.add_argument("--include_path", metavar="DIR", help="the folder of your own variants")
    group = parser.add_argument_group("settings")
    add_settings(group, SETTING_HELP)
    group.add_argument("--metadata", metavar="K=V,...", help="settings as `seekqa run` takes them")


def add_settings(parser: "argparse._ActionsContainer", names: Iterable[str]) -> None:
    for name in names:
        parser.add_argument(f"--{name}", help=SETTING_HELP[name])


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings in `--metadata` and in flags. A flag wins."""
    given = vars(arguments)
    settings = parsed_pairs("--metadata", given.get("metadata"))
    for key in settings.keys() & UNKNOWN_OUTSIDE:
        # `budget=None` declares that there was no budget. To the commands, None is "not given".
        if settings[key] is None:
            settings[key] = "none"
    return settings | {name: given[name] for name in SETTING_HELP if given.get(name) is not None}


def parsed_pairs(flag: str, text: str | None) -> dict[str, Any]:
    """The value of a flag that takes `key=value,...` or JSON, as lm-eval reads it."""
    if not text:
        return {}
    from ..adapter import command_line

    try:
        return dict(command_line.parsed_pairs(text))
    except ValueError as error:
        raise SeekqaError(f"{flag} is neither JSON nor key=value pairs ({error}).") from None
