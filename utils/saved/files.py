"""Find and read the files that lm-eval saved: results files, and the samples files beside them."""

import glob
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from ..data.fields import Record, numbered
from ..data.files import DamagedFileError, check_size, full_path, read_file
from ..messages import LeftOut, SeekqaError

RERUN = "Wait for the run to end, or repeat its command."
MAX_RESULTS_BYTES, MAX_SAMPLES_BYTES, MAX_SAMPLE_BYTES = 2**28, 2**32, 2**28
_TIME = r"\d{4}-\d\d-\d\dT[\d.-]+"
_STAMP = re.compile(rf"_({_TIME})\.json$")


class NoSamplesError(SeekqaError):
    """The results file is sound, but the run's samples are missing or cannot be used."""


def results_paths(given: str | Path, notes: list[str]) -> list[Path]:
    """The results files that an `--output_path`, or any folder above one, stands for."""
    location = full_path(given)
    if location.is_dir():
        files = _json_files(location, notes, set())
        found = [path for path in files if re.search(f"^results|{_STAMP.pattern}", path.name)]
        if not found:
            raise SeekqaError(
                f"{location} holds no results_<time>.json, which lm-eval writes at the end of a "
                f"run with --output_path. {' '.join(notes) or RERUN}"
            )
        return sorted(found)
    if location.exists():
        return [location]
    # `--output_path x.json` writes x_<time>.json.
    stamped = location.parent.glob(f"{glob.escape(location.stem)}_*.json")
    if found := sorted(path for path in stamped if _STAMP.sub(".json", path.name) == location.name):
        return found
    raise SeekqaError(f"{location} does not exist. Give the --output_path of an lm-eval run.")


def _json_files(folder: Path, notes: list[str], seen: set[Path]) -> Iterator[Path]:
    """Links are followed, and `seen` ends a loop of them. A note names what cannot be read."""
    try:
        if (real := folder.resolve(strict=True)) in seen:
            return
        seen.add(real)
        for path in sorted(folder.iterdir()):
            if path.suffix == ".part":  # a run that is being saved
                continue
            if path.is_dir() or not path.exists():  # the latter is a link to nothing
                yield from _json_files(path, notes, seen)
            elif path.suffix == ".json" and not path.name.startswith("."):
                yield path
    except (OSError, RuntimeError) as error:  # the latter for a link to itself
        reason = getattr(error, "strerror", error)
        notes.append(LeftOut(f"Left out: {folder} cannot be read ({reason})."))


def one_results_path(given: str | Path) -> Path:
    found = results_paths(given, [])
    found = [path for path in found if _STAMP.search(path.name)] or found
    if len(found) > 1:
        raise SeekqaError(
            f"{given} holds several runs: {', '.join(map(str, found))}. Give one of these results "
            "files, or two to compare them. `seekqa table` takes them all."
        )
    return found[0]


def read_results(path: Path) -> Any:
    try:
        check_size(path.stat().st_size, path, MAX_RESULTS_BYTES)
        return orjson.loads(path.read_bytes())
    except (OSError, orjson.JSONDecodeError):
        values = _saved_values(path)
        return values[0] if len(values) == 1 else values


def read_samples(path: Path) -> Iterator[Record]:
    def quick_rows() -> Iterator[Any]:
        check_size(path.stat().st_size, path, MAX_SAMPLES_BYTES)
        with path.open("rb", buffering=2**20) as file:
            while line := file.readline(MAX_SAMPLE_BYTES + 1):
                check_size(len(line), path, MAX_SAMPLE_BYTES)
                yield orjson.loads(line)

    number = 0
    try:  # runs are hundreds of megabytes, so try the quick way first
        for number, fields in enumerate(quick_rows(), 1):
            yield Record(fields, f"{path}: line {number}")
    except (OSError, orjson.JSONDecodeError):  # saved anew by an editor, or damaged
        yield from numbered(_saved_values(path), f"{path}: line")[number:]


def samples_path(results_path: Path, results: Mapping[str, Any], task: str) -> Path:
    if "task_hashes" not in results:
        raise NoSamplesError(
            f"{results_path} was written by lm-eval 0.4.2 or earlier, whose samples files have "
            "another form. Run the task again with a current lm-eval and --log_samples."
        )
    if not results["task_hashes"]:
        raise NoSamplesError(
            f"{results_path} comes from a run without --log_samples, so no reply was saved. "
            "Run lm-eval again with --log_samples."
        )
    stamp = _STAMP.search(results_path.name)
    if stamp is None:
        raise NoSamplesError(
            f"{results_path} has no time stamp in its name, so its samples files cannot be "
            "told from another run's. Give it back its name, results_<time>.json."
        )
    name = f"samples_{task}_{stamp[1]}.jsonl"
    if not (path := results_path.parent / name).is_file():
        raise NoSamplesError(f"{path} is missing: it was moved or not yet written. {RERUN}")
    return path


def _saved_values(path: Path) -> list[Any]:
    try:
        return read_file(path).values
    except DamagedFileError as error:
        raise SeekqaError(f"{error.cause}. It may be half-written. {RERUN}") from None


def task_metadata(results: Mapping[str, Any], task: str) -> Any:
    return results["configs"][task].get("metadata") or {}


def model_args(results: Mapping[str, Any]) -> dict[str, Any]:
    args = (results.get("config") or {}).get("model_args") or {}
    if isinstance(args, str):
        return dict(part.strip().partition("=")[::2] for part in args.split(","))
    return dict(args)


def logged_prompt(row: Record) -> str:
    """Empty for a run that was made outside."""
    if "arguments" not in row.fields:
        return ""
    try:
        arguments = row.fields["arguments"]
        is_saved = isinstance(arguments, dict)  # and not as `simple_evaluate` returns it
        prompt = arguments["gen_args_0"]["arg_0"] if is_saved else arguments[0][0]
        if isinstance(prompt, str):
            return prompt
        messages = json.loads(prompt[0]) if isinstance(prompt[0], str) else prompt  # a chat API's
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)
    except (TypeError, ValueError, LookupError):
        row.fail("'arguments' does not hold a prompt")


def logged_reply(row: Record) -> str:
    replies = row.get("filtered_resps", list, "a list")
    if len(replies) != 1:
        row.fail(f"'filtered_resps' holds {len(replies)} replies, not 1")
    first = next(iter(replies[0]), "") if isinstance(replies[0], list) else replies[0]  # of repeats
    if isinstance(first, str):
        return first
    return Record({"filtered_resps": first}, row.where).reply("filtered_resps")


class SamplesOrigin(NamedTuple):
    """What the name of a samples file tells."""

    task: str
    results_path: Path | None  # None if it no longer lies beside the samples


def origin_of_samples(path: Path) -> SamplesOrigin | None:
    """None if the file is not named as lm-eval names its samples."""
    named = re.fullmatch(rf"samples_(?P<task>.+)_(?P<time>{_TIME})\.jsonl", path.name)
    if named is None:
        return None
    results_paths = path.parent.glob(f"*_{named['time']}.json")
    return SamplesOrigin(named["task"], next(results_paths, None))
