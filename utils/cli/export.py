"""`seekqa export`."""

import argparse
from collections.abc import Iterator

from .arguments import add_task, parsed_pairs, settings_of

SUMMARY = "Write a task's questions as JSON Lines, for your own pipeline, a batch API or training."
EXAMPLE = "seekqa export --task qasper_full --context bm25 --top_passages 5 > questions.jsonl"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--targets", action="store_true", help="with answers, for fine-tuning")
    form.add_argument("--openai_batch", metavar="MODEL", help="as requests for a batch API")
    form.add_argument("--qrels", action="store_true", help="the evidence, as TREC judgements")
    parser.add_argument(
        "--apply_chat_template",
        action="store_true",
        help="give prompts and completions as chat messages, which is TRL's conversational form",
    )
    parser.add_argument(
        "--gen_kwargs", metavar="K=V,...", help="other generation arguments; K=none leaves one out"
    )
    parser.add_argument("--limit", metavar="N", type=int, help="only the first N questions")
    parser.add_argument("--output_path", metavar="FILE", help="in place of standard output")


def output(arguments: argparse.Namespace) -> Iterator[str]:
    from ..harness.loading import load_task
    from ..outside.export import Form, as_line, exported, write_rows

    given = parsed_pairs("--gen_kwargs", arguments.gen_kwargs)
    form = Form(
        limit=arguments.limit,
        qrels=arguments.qrels,
        targets=arguments.targets,
        apply_chat_template=arguments.apply_chat_template,
        openai_batch=arguments.openai_batch,
        gen_kwargs={key: None if value == "none" else value for key, value in given.items()},
    )
    task = load_task(arguments.task, settings_of(arguments), arguments.include_path)
    rows = exported(task, form)
    if arguments.output_path:
        write_rows(rows, arguments.output_path)
    else:
        yield from map(as_line, rows)
