"""Find the files that lm-eval saved: results files, and the samples files beside them."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..data.files import full_path
from ..messages import LeftOut, SeekqaError
from .files import RERUN, NoSamplesError, Saved

_TIME = r"\d{4}-\d\d-\d\dT[\d.-]+"
_STAMP = re.compile(rf"_({_TIME})\.json$")  # which ends the name of a results file


def results_paths(given: str | Path, notes: list[str]) -> list[Path]:
    """The results files that an `--output_path`, or any folder above one, stands for.

    `notes` gets a line for each folder that cannot be read.
    """
    location = full_path(given)
    if location.is_dir():
        return _results_under(location, notes)
    if location.exists():
        return [location]
    # `--output_path x.json` writes x_<time>.json.
    candidates = location.parent.glob(f"{glob.escape(location.stem)}_*.json")
    found = [path for path in candidates if _STAMP.sub(".json", path.name) == location.name]
    if not found:
        raise SeekqaError(f"{location} does not exist. Give the --output_path of an lm-eval run.")
    return sorted(found)


def _results_under(folder: Path, notes: list[str]) -> list[Path]:
    files = _json_files(folder, notes, seen=set())
    found = [path for path in files if path.name.startswith("results") or _STAMP.search(path.name)]
    if not found:
        raise SeekqaError(
            f"{folder} holds no results_<time>.json, which lm-eval writes at the end of a run with "
            f"--output_path. {' '.join(notes) or RERUN}"
        )
    return sorted(found)


def _json_files(folder: Path, notes: list[str], seen: set[Path]) -> Iterator[Path]:
    """All JSON files under the folder. Links are followed, and `seen` ends a loop of them."""
    try:
        real_folder = folder.resolve(strict=True)
        if real_folder in seen:
            return
        seen.add(real_folder)
        for path in sorted(folder.iterdir()):
            if path.suffix == ".part":  # a run that is being saved
                continue
            # A broken link may have led to runs. The call for it fails, and so adds a note.
            is_broken_link = not os.path.exists(path)  # noqa: PTH110 (Path.exists may raise.)
            if is_broken_link or path.is_dir():
                yield from _json_files(path, notes, seen)
            elif path.suffix == ".json" and not path.name.startswith("."):
                yield path
    except (OSError, RuntimeError) as error:  # The latter is for a link to itself.
        reason = getattr(error, "strerror", error)
        notes.append(LeftOut(f"Left out: {folder} cannot be read ({reason})."))


def finished_results_paths(given: str | Path) -> list[Path]:
    """The results files with a time stamp in their names, or all of them if none has one.

    lm-eval always adds the stamp, so a file without it beside such files is a user's copy.
    """
    found = results_paths(given, notes=[])
    return [path for path in found if _STAMP.search(path.name)] or found


def one_results_path(given: str | Path) -> Path:
    found = finished_results_paths(given)
    if len(found) > 1:
        raise SeekqaError(
            f"{given} holds several runs: {', '.join(map(str, found))}. Give one of these results "
            "files."
        )
    return found[0]


def samples_path(results_path: Path, results: Saved, task: str) -> Path:
    """The samples file of one task of a results file."""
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
    path = results_path.with_name(f"samples_{task}_{stamp[1]}.jsonl")
    if not path.is_file():
        raise NoSamplesError(f"{path} is missing: it was moved or not yet written. {RERUN}")
    return path


class SamplesOrigin(NamedTuple):
    """What the name of a samples file tells."""

    task: str
    results_path: Path | None  # None if it no longer lies beside the samples


def origin_of_samples(path: Path) -> SamplesOrigin | None:
    """The task and the results file of a samples file. None if lm-eval did not name it."""
    named = re.fullmatch(rf"samples_(?P<task>.+)_(?P<time>{_TIME})\.jsonl", path.name)
    if named is None:
        return None
    candidates = path.parent.glob(f"*_{named['time']}.json")
    return SamplesOrigin(named["task"], next(candidates, None))
