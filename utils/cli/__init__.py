"""The `seekqa` command: arguments in, text out. Each command imports only what it needs."""

import argparse
import atexit
import errno
import gc
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from . import tasks_path
from .data.files import full_path
from .data.official import download, fetchable_files
from .messages import SeekqaError, error_line, printable
from .records.setup import NAMES_BY_KEY, SETTINGS, UNKNOWN_OUTSIDE

_SETTING_FLAGS = {key: SETTINGS[name].help for key, name in NAMES_BY_KEY.items()} | {
    "tokenizer": "the model's tokenizer, which counts the budget"
}
_A_RUN = "an lm-eval output folder or results file"


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a narrow code page must not lose a report
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is None:  # the process is ours
        # Scanning torch's modules or a run's samples for garbage is a quarter of a command.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
        if words[:1] == ["recall"]:
            # It counts one line at a time, so more threads would only spin.
            os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
            _import_transformers_without_torch()
    try:
        if words[:1] == ["run"]:  # every flag after it is lm-eval's
            from .harness.command import run

            run(words[1:])
        else:
            arguments = _parse(words)
            output = arguments.act(arguments)
            for text in [output] if isinstance(output, str) else output:
                print(text, flush=True)
    except (SeekqaError, KeyboardInterrupt) as error:
        print(error_line(error), file=sys.stderr)
        return 1 if isinstance(error, SeekqaError) else 130
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):  # the first as after `| head`
            raise
        # Or Python would try the output again, and complain, when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.ENOSPC:
            print(f"seekqa: error: {error.strerror}.", file=sys.stderr)
        return 1
    return 0


def _import_transformers_without_torch() -> None:
    """It would import any torch that is installed, which takes seconds that no tokenizer needs."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    sys.modules["torch"] = None  # type: ignore[assignment]
    with suppress(ImportError):
        import transformers  # noqa: F401
    del sys.modules["torch"]


def _fetch(arguments: argparse.Namespace) -> str:
    fetchable = fetchable_files()
    files = [fetchable[name] for name in arguments.only]
    return "\n".join(f"{file.download_name}: {download(file)}" for file in files)


def _table(arguments: argparse.Namespace) -> Iterator[str]:
    from .analysis.table.compute import TableChoices, build_table
    from .analysis.table.layout import runs_where
    from .saved.reading import read_all

    notes: list[str] = []
    runs = runs_where(read_all(arguments.runs, notes), arguments.where)
    choices = arguments.tasks, arguments.metric, arguments.by, arguments.rows
    more = arguments.shared, arguments.baselines, arguments.against
    return _table_output(build_table(runs, notes, TableChoices(*choices, *more)), arguments)


def _recall(arguments: argparse.Namespace) -> Iterator[str]:
    from .outside.recall import recall_table

    return _table_output(
        recall_table(arguments.contexts, _settings_of(arguments), arguments.metric), arguments
    )


def _table_output(table: Any, arguments: argparse.Namespace) -> Iterator[str]:
    from .analysis.table import latex, text
    from .analysis.table.study import Study

    study, caption = Study(table, _names_of(arguments), arguments.percent), ""
    if arguments.plot:
        from .analysis.table.figure import write_study_figure

        caption = write_study_figure(study, full_path(arguments.plot))
        caption = f"% The caption of {arguments.plot!r}:\n{caption}"
    if arguments.json or arguments.csv:  # where any other text would spoil the output
        notes = [f"seekqa: note: {printable(note)}" for note in table.notes if arguments.csv]
        for line in filter(None, [*notes, caption]):
            print(line, file=sys.stderr)
        yield json.dumps(table.to_dict(), indent=2) if arguments.json else text.csv_table(table)
    elif arguments.latex:
        yield latex.latex_table(study)
        yield from [caption.replace("\n", "\n% ")] if caption else []
    else:
        yield text.text_table(study, arguments.markdown)
        yield from [f"\n{caption}"] if caption else []


def _two_runs(arguments: argparse.Namespace) -> tuple[str, str | None]:
    if arguments.more:
        raise SeekqaError("This command takes one run or two. For more, use `seekqa table`.")
    return arguments.a, arguments.b


def _diff(arguments: argparse.Namespace) -> str:
    from .analysis.diff import diff_runs, read_sides
    from .analysis.diff_text import diff_text

    runs = read_sides(*_two_runs(arguments), bool(arguments.html), arguments.where)
    result = diff_runs(*runs, arguments.tasks, arguments.metric)
    if arguments.html:
        from .analysis.report.page import write_report

        write_report(result, full_path(arguments.html), alone=[])
    if arguments.json:
        return json.dumps(result.to_dict(), indent=2)
    return diff_text(result, markdown=arguments.markdown)


def _report(arguments: argparse.Namespace) -> str:
    from .analysis.diff import read_sides
    from .analysis.report.page import report_runs

    path = full_path(arguments.html)
    report_runs(*read_sides(*_two_runs(arguments), keeps_text=True), arguments.tasks, path)
    return printable(str(path))


def _export(arguments: argparse.Namespace) -> Iterable[str]:
    from .harness.loading import load_task
    from .outside.export import Form, as_line, exported, write_rows

    names = ("apply_chat_template", "openai_batch", "limit", "qrels", "targets")
    options = {name: getattr(arguments, name) for name in names}
    given = _pairs("gen_kwargs", arguments.gen_kwargs)
    generation = {key: None if value == "none" else value for key, value in given.items()}
    rows = exported(
        load_task(arguments.task, _settings_of(arguments), arguments.include_path),
        Form(gen_kwargs=generation, **options),
    )
    if arguments.output_path:
        write_rows(rows, arguments.output_path)
    return map(as_line, rows)


def _score(arguments: argparse.Namespace) -> str:
    from .outside.score import score
    from .outside.score_text import score_text

    names = ("include_path", "think_end_token", "reply_key", "output_path")
    options = {name: getattr(arguments, name) for name in names}
    result = score(arguments.replies, arguments.task, **_settings_of(arguments) | options)
    return json.dumps(result, indent=2) if arguments.json else score_text(result)


def _parse(words: list[str]) -> argparse.Namespace:
    """Every flag may be spelled with `-` as well as with `_`."""
    end = words.index("--") if "--" in words else len(words)
    flag = re.compile(r"(?<=^--)[a-z_-]+(?==|$)")
    respelled = [flag.sub(lambda name: name[0].replace("-", "_"), word) for word in words[:end]]
    return _parser().parse_args(respelled + words[end:])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="seekqa", description="QASPER and QuAC for lm-eval.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add(name: str, act: Callable[..., Iterable[str]], job: str) -> argparse.ArgumentParser:
        (command := commands.add_parser(name, help=job)).set_defaults(act=act, metadata=None)
        return command

    add("path", lambda _: str(tasks_path()), "print the folder for lm-eval's --include_path")

    fetch = add("fetch", _fetch, "download and verify the official data")
    fetch_names = list(fetchable_files())
    fetch.add_argument("--only", nargs="+", choices=fetch_names, default=fetch_names)

    commands.add_parser("run", help="lm-eval's command line, with the tasks and hf-fast preset")

    table = add("table", _table, "a table of models and tasks from any number of runs")
    table.add_argument("runs", metavar="RUN", nargs="+", help=f"{_A_RUN}, or a folder of them")
    table.add_argument("--tasks", metavar="X,Y", help="these tasks only, in this order")
    table.add_argument("--metric", metavar="M,N", help="in place of each task's main one")
    groups = "answer_type, turn, length or evidence_position"
    table.add_argument("--by", metavar="NAME", help=f"a setting such as budget, or {groups}")
    table.add_argument("--rows", choices=["model", "setup"], default="model", help="what a row is")
    table.add_argument("--shared", action="store_true", help="only questions that all runs have")
    table.add_argument("--baselines", action="store_true", help="add trivial answers, and humans")
    table.add_argument("--against", metavar="NAME=A", help="test each score against this control")

    recall = add("recall", _recall, "a table of retrievers' evidence recall, with no model")
    recall.add_argument("contexts", metavar="CONTEXT", nargs="+", help=_SETTING_FLAGS["context"])
    recall.add_argument("--metric", metavar="M,N", help="evidence_recall or evidence_f1")
    for name in ("budget", "top_passages"):
        recall.add_argument(f"--{name}", metavar="N,M", help=_SETTING_FLAGS[name])
    for name in ("data", "split", "clusters", "questions", "tokenizer"):
        recall.add_argument(f"--{name}", help=_SETTING_FLAGS[name])
    for command in (table, recall):
        command.add_argument("--plot", metavar="FILE", help="also draw it, as .pdf, .svg or .png")
        command.add_argument(
            "--names", metavar="OLD=NEW,...", action="append", help="rename values"
        )
        command.add_argument("--percent", action="store_true", help="print scores times 100")
        _add_formats(command, "markdown", "latex", "csv", "json")

    diff = add("diff", _diff, "compare the tasks of one run, or two runs")
    report = add("report", _report, "write a page for error analysis")
    for command in (diff, report):
        command.add_argument("a", metavar="A", help=_A_RUN)
        command.add_argument("b", metavar="B", nargs="?", help="a second one")
        command.add_argument("more", nargs="*", help=argparse.SUPPRESS)
    for command in (table, diff):
        only = "only runs with these values of model, task or a setting; != leaves them out"
        command.add_argument("--where", metavar="NAME=A,B", action="append", help=only)
    diff.add_argument("--metric", metavar="M", help="in place of the main one")
    diff.add_argument("--tasks", metavar="X,Y", help="compare this pair only")
    diff.add_argument("--html", metavar="FILE", help="also write a report page")
    _add_formats(diff, "markdown", "json")
    report.add_argument("--tasks", metavar="X[,Y]", help="this task or pair only")
    report.add_argument("--html", metavar="FILE", required=True, help="the page to write")

    export = add("export", _export, "write a task's questions and prompts as JSON Lines")
    _add_task(export)
    form = export.add_mutually_exclusive_group()
    form.add_argument("--openai_batch", metavar="MODEL", help="as requests for a batch API")
    form.add_argument("--targets", action="store_true", help="with answers, for fine-tuning")
    form.add_argument("--qrels", action="store_true", help="the evidence, as TREC judgements")
    export.add_argument(
        "--gen_kwargs", metavar="K=V,...", help="other generation arguments; K=none leaves one out"
    )
    export.add_argument("--apply_chat_template", action="store_true", help="prompts as messages")
    export.add_argument("--limit", metavar="N", type=int, help="the first N questions only")
    export.add_argument("--output_path", metavar="FILE", help="in place of standard output")

    score = add("score", _score, "score saved replies without a model")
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


def _pairs(flag: str, text: str | None) -> dict[str, Any]:
    if not text:
        return {}
    from .adapter.command_line import parsed_pairs

    try:
        return parsed_pairs(text)
    except ValueError as error:
        raise SeekqaError(f"--{flag} is neither JSON nor key=value pairs ({error}).") from None


def _settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    given = _pairs("metadata", arguments.metadata)
    # A null declares that a setting was unset, whereas the commands take None for "not given".
    given |= {key: "none" for key in given.keys() & UNKNOWN_OUTSIDE if given[key] is None}
    flags = {name: getattr(arguments, name, None) for name in _SETTING_FLAGS}
    return dict(given) | {name: value for name, value in flags.items() if value is not None}


def _add_formats(parser: argparse.ArgumentParser, *formats: str) -> None:
    group = parser.add_mutually_exclusive_group()
    for name in formats:
        group.add_argument(f"--{name}", action="store_true", help=f"print as {name}")


def _names_of(arguments: argparse.Namespace) -> dict[str, str]:
    """`OLD=NEW` renames a value, and `OLD` alone only places it. JSON allows commas in a name."""
    names: dict[str, str] = {}
    for text in arguments.names or []:
        if text.startswith("{"):
            names |= {key: str(value) for key, value in _pairs("names", text).items()}
        else:
            pairs = (pair.partition("=") for pair in text.split(","))
            names |= {old.strip(): new.strip() for old, _, new in pairs}
    return names
