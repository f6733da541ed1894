"""Find and read the files that lm-eval saved: results files, and the samples files beside them."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import orjson

from ..data.files import DamagedFileError, full_path, read_file
from ..messages import LeftOut, SeekqaError

RERUN = "Wait for the run to end, or run lm-eval again (--use_cache spares finished replies)."
MAX_RESULTS_BYTES, MAX_SAMPLES_BYTES, MAX_SAMPLE_BYTES = 2**28, 2**32, 2**28
_TIME = r"\d{4}-\d\d-\d\dT[\d.-]+"
_STAMP = re.compile(rf"_({_TIME})\.json$")

Parsed = TypeVar("Parsed")


class NoSamplesError(SeekqaError):
    """The results file is sound, but the run's samples are missing or cannot be used."""


def results_paths(given: str | Path, notes: list[str]) -> list[Path]:
    """The results files that an `--output_path`, or any folder above one, stands for."""
    location = full_path(given)
    if location.is_dir():
        files = list(_json_files(location, notes, set()))
        found = [
            path for path in files if _STAMP.search(path.name) or path.stem.startswith("results")
        ]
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
        _check_size(path, path.stat().st_size, MAX_RESULTS_BYTES, "a results file")
        return orjson.loads(path.read_bytes())
    except (OSError, orjson.JSONDecodeError):
        values = _saved_values(path)
        return values[0] if len(values) == 1 else values


def read_samples(path: Path, parse: Callable[[Iterable[Any]], Parsed]) -> Parsed:
    def rows(file: BinaryIO) -> Iterator[Any]:
        while line := file.readline(MAX_SAMPLE_BYTES + 1):
            _check_size(path, len(line), MAX_SAMPLE_BYTES, "one line of a samples file")
            yield orjson.loads(line)

    try:  # runs are hundreds of megabytes, so try the quick way first
        _check_size(path, path.stat().st_size, MAX_SAMPLES_BYTES, "a samples file")
        with path.open("rb", buffering=2**20) as file:
            return parse(rows(file))
    except (OSError, orjson.JSONDecodeError):  # saved anew by an editor, or damaged
        return parse(_saved_values(path))


def _check_size(path: Path, size: int, limit: int, what: str) -> None:
    if size > limit:
        shown = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise SeekqaError(f"{path}: over the limit of {shown} for {what}. Check that it is one.")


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


def results_beside(samples: Path) -> Path | None:
    """The results file that lm-eval wrote with a samples file."""
    stamp = re.search(rf"_({_TIME})\.jsonl$", samples.name)
    return next(samples.parent.glob(f"*_{stamp[1]}.json"), None) if stamp else None


def task_of_samples(path: Path) -> str | None:
    """The task that lm-eval named a samples file after, unless the file was renamed."""
    found = re.fullmatch(rf"samples_(.+)_{_TIME}\.jsonl", path.name)
    return found[1] if found else None


def _saved_values(path: Path) -> list[Any]:
    try:
        return read_file(path).values
    except DamagedFileError as error:
        raise SeekqaError(f"{error.cause}. It may be half-written. {RERUN}") from None
