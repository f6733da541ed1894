"""The `seekqa` command: arguments in, text out. Each command imports only what it needs."""

import argparse
import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from . import tasks_path
from .arguments import FETCHABLE, generation_of, names_of, parse, settings_of
from .data.files import full_path
from .data.official import OFFICIAL_FILES, download
from .messages import SeekqaError, error_line, printable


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
            _run(words[1:])
        else:
            arguments = parse(words)
            output = _COMMANDS[arguments.command](arguments)
            for text in [output] if isinstance(output, str) else output:
                _print(text)
    except SeekqaError as error:
        print(error_line(error), file=sys.stderr)
        return 1
    except BrokenPipeError:  # as after `| head`
        _discard_output()
        return 1
    return 0


def _import_transformers_without_torch() -> None:
    """It would import any torch that is installed, which takes seconds that no tokenizer needs."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    sys.modules["torch"] = None  # type: ignore[assignment]
    with suppress(ImportError):
        import transformers  # noqa: F401
    del sys.modules["torch"]


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        _discard_output()
        raise SeekqaError(f"Cannot write the output ({error.strerror}).") from None


def _discard_output() -> None:
    """Or Python would try it again, and complain, when it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(lm_eval_arguments: list[str]) -> None:
    from .harness.launcher import run

    run(lm_eval_arguments)


def _fetch(arguments: argparse.Namespace) -> str:
    files = (OFFICIAL_FILES[FETCHABLE[name]] for name in arguments.only)
    return "\n".join(f"{file.download_name}: {download(file)}" for file in files)


def _table(arguments: argparse.Namespace) -> Iterator[str]:
    from .analysis.table.compute import build_table
    from .analysis.table.layout import runs_where
    from .runs.saved import read_all

    notes: list[str] = []
    runs = runs_where(read_all(arguments.runs, notes), arguments.where)
    choices = arguments.tasks, arguments.metric, arguments.by, arguments.rows
    return _table_output(build_table(runs, notes, *choices), arguments)


def _recall(arguments: argparse.Namespace) -> Iterator[str]:
    from .outside.recall import recall_table

    return _table_output(recall_table(arguments.contexts, settings_of(arguments)), arguments)


def _table_output(table: Any, arguments: argparse.Namespace) -> Iterator[str]:
    from .analysis.table import latex, text
    from .analysis.table.study import Study

    study, caption = Study(table, names_of(arguments), arguments.percent), ""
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
        yield text.markdown_table(study) if arguments.markdown else text.terminal_table(study)
        yield from [f"\n{caption}"] if caption else []


def _two_runs(arguments: argparse.Namespace) -> tuple[str, str | None]:
    if arguments.more:
        raise SeekqaError("This command takes one run or two. For more, use `seekqa table`.")
    return arguments.a, arguments.b


def _diff(arguments: argparse.Namespace) -> str:
    from .analysis.diff import diff_runs, read_sides
    from .analysis.diff_text import diff_text

    runs = read_sides(*_two_runs(arguments), keeps_text=bool(arguments.html))
    result = diff_runs(*runs, arguments.tasks)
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
    from .outside.export import exported_rows, qrels_lines, write_lines

    task = arguments.task, settings_of(arguments), arguments.include_path
    lines: Iterable[str]
    if arguments.qrels:
        lines = qrels_lines(*task, arguments.limit)
    else:
        generation = generation_of(arguments)
        lines = map(
            json.dumps, exported_rows(*task, arguments.openai_batch, generation, arguments.limit)
        )
    if not arguments.output_path:
        return lines
    write_lines(lines, arguments.output_path)
    return []


def _score(arguments: argparse.Namespace) -> str:
    from .outside.score import score, score_text

    names = ("include_path", "think_end_token", "reply_key", "output_path")
    options = {name: getattr(arguments, name) for name in names}
    result = score(arguments.replies, arguments.task, **settings_of(arguments) | options)
    return json.dumps(result, indent=2) if arguments.json else score_text(result)


_COMMANDS: dict[str, Callable[[argparse.Namespace], str | Iterable[str]]] = {
    "path": lambda _: str(tasks_path()),
    "fetch": _fetch,
    "table": _table,
    "recall": _recall,
    "diff": _diff,
    "report": _report,
    "export": _export,
    "score": _score,
}
