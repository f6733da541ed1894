"""`seekqa score`."""

import argparse
import json
from collections.abc import Iterator

from .arguments import add_formats, add_task, settings_of

SUMMARY = "Score replies that were made elsewhere, and save them as a run. It needs no model."
EXAMPLE = "seekqa score replies.jsonl --task qasper_full --model_name mine --output_path runs/"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "replies", metavar="FILE", help="rows of `id` and `reply`, or another tool's predictions"
    )
    add_task(parser)
    parser.add_argument("--think_end_token", metavar="TEXT", help="score only what follows it")
    parser.add_argument("--reply_key", metavar="NAME", help="the column that holds the replies")
    parser.add_argument(
        "--output_path", metavar="DIR", help="save a run for table, diff and report"
    )
    add_formats(parser, "json")


def output(arguments: argparse.Namespace) -> Iterator[str]:
    from ..outside.score import score
    from .score_text import score_text

    options = settings_of(arguments)
    for name in ("include_path", "think_end_token", "reply_key", "output_path"):
        if getattr(arguments, name) is not None:
            options[name] = getattr(arguments, name)
    result = score(arguments.replies, arguments.task, **options)
    yield json.dumps(result, indent=2) if arguments.json else score_text(result)
