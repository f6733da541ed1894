"""Read lm-eval's results and samples files, and the fields in them that have several forms."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from ..data.fields import Record, numbered
from ..data.files import DamagedFileError, check_size, read_file
from ..messages import SeekqaError

Saved = Mapping[str, Any]  # a results file's JSON, or an object within it

RERUN = "Wait for the run to end, or repeat its command."
MAX_RESULTS_BYTES = 2**28
MAX_SAMPLES_BYTES = 2**32
MAX_SAMPLE_BYTES = 2**28  # of one line


class NoSamplesError(SeekqaError):
    """The results file is sound, but the run's samples are missing or cannot be used."""


def read_results(path: Path) -> Any:
    try:
        check_size(path.stat().st_size, path, MAX_RESULTS_BYTES)
        return orjson.loads(path.read_bytes())
    except (OSError, orjson.JSONDecodeError):
        values = _read_carefully(path)
        return values[0] if len(values) == 1 else values


def read_samples(path: Path) -> Iterator[Record]:
    """The rows one by one, since a run can be hundreds of megabytes."""
    rows_read = 0
    try:
        for fields in _read_lines_quickly(path):
            rows_read += 1
            yield Record(fields, f"{path}: line {rows_read}")
    except (OSError, orjson.JSONDecodeError):
        yield from numbered(_read_carefully(path), f"{path}: line")[rows_read:]


def _read_lines_quickly(path: Path) -> Iterator[Any]:
    check_size(path.stat().st_size, path, MAX_SAMPLES_BYTES)
    with path.open("rb", buffering=2**20) as file:
        while line := file.readline(MAX_SAMPLE_BYTES + 1):
            check_size(len(line), path, MAX_SAMPLE_BYTES)
            yield orjson.loads(line)


def _read_carefully(path: Path) -> list[Any]:
    """The JSON values of a file that orjson refuses: it has a NaN, or an editor has saved it."""
    try:
        return read_file(path).values
    except DamagedFileError as error:
        raise SeekqaError(f"{error.cause}. It may be half-written. {RERUN}") from None


def task_metadata(results: Saved, task: str) -> Any:
    return results["configs"][task].get("metadata") or {}


def flags_of(results: Saved) -> Saved:
    """The flags of the command that made a run, which lm-eval saves as `config`."""
    return results.get("config") or {}


def model_args(results: Saved) -> dict[str, Any]:
    """The run's --model_args as a dict. Older releases of lm-eval saved them as one text."""
    args = flags_of(results).get("model_args") or {}
    if not isinstance(args, str):
        return dict(args)
    pairs = (pair.strip().partition("=") for pair in args.split(","))
    return {key: value for key, _, value in pairs}


def logged_prompt(row: Record) -> str:
    """A sample's prompt as one text. It is empty for replies that `seekqa score` has saved."""
    if "arguments" not in row.fields:
        return ""
    try:
        arguments = row.fields["arguments"]
        # A file has them by name, and `simple_evaluate` returns them by place.
        is_by_name = isinstance(arguments, dict)
        prompt = arguments["gen_args_0"]["arg_0"] if is_by_name else arguments[0][0]
        if isinstance(prompt, str):
            return prompt
        # A chat server's prompt is its messages, or a list that holds them as JSON.
        messages = json.loads(prompt[0]) if isinstance(prompt[0], str) else prompt
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)
    except (TypeError, ValueError, LookupError):
        row.fail("'arguments' does not hold a prompt")


def logged_reply(row: Record) -> str:
    """A sample's reply after the task's filter. Of several repeats, the first."""
    replies = row.get("filtered_resps", list, "a list")
    if len(replies) != 1:
        row.fail(f"'filtered_resps' holds {len(replies)} replies, not 1")
    reply = replies[0]
    if isinstance(reply, list):
        reply = reply[0] if reply else ""
    if isinstance(reply, str):
        return reply
    return Record({"filtered_resps": reply}, row.where).reply("filtered_resps")
