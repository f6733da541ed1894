"""Save a run whole or not at all, and without keys.

lm-eval's own tracker saves the keys among the model args, and takes a failure for a warning.
"""

import logging
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, cast
from unittest.mock import patch

from lm_eval.loggers import EvaluationTracker
from lm_eval.utils import sanitize_model_name, simple_parse_args_string

from ..messages import SeekqaError, log
from ..records.credentials import Secrets
from ..records.hashing import digest

Results = dict[str, Any]  # what `simple_evaluate` returns
Samples = dict[str, list[dict[str, Any]]]  # each task's rows

_LONGEST_FOLDER_NAME = 200  # bytes; file systems allow 255


class Saver(EvaluationTracker):
    """lm-eval's tracker, with a safer way to save."""

    output_path: str | None
    after_saving: Callable[[bool], None] | None = None  # It is told whether that has worked.

    def name_folder_after(self, model_name: str) -> None:
        """For a model that was given as an object, of which lm-eval knows no name."""
        self.general_config_tracker.model_name_sanitized = sanitize_model_name(model_name)

    def save_results_aggregated(self, results: Results, samples: Samples | None = None) -> None:
        """Save the results, and the samples along with them."""
        _hide_secrets(results, samples or {})
        _drop_errors_of_errors(results)
        self._shorten_folder_name()
        are_results_saved = False
        try:
            if self.output_path:
                self._save_whole(Path(self.output_path), results, samples or {})
            are_results_saved = True
        finally:
            if self.after_saving:
                self.after_saving(are_results_saved)

    def save_results_samples(self, task_name: str, samples: object) -> None:
        """Do nothing: they were saved with the results."""

    def _shorten_folder_name(self) -> None:
        """The folder is named after the model, whose name may be a long path."""
        about = self.general_config_tracker
        name = about.model_name_sanitized.encode()
        if len(name) > _LONGEST_FOLDER_NAME:
            end_of_name = name[-_LONGEST_FOLDER_NAME:].decode(errors="ignore")
            about.model_name_sanitized = f"{digest(about.model_name)}{end_of_name}"

    def _save_whole(self, output_path: Path, results: Results, samples: Samples) -> None:
        """Let lm-eval write into a draft folder, and move the files once all are written."""
        folder = folder_of(output_path)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(suffix=".part", prefix=".", dir=folder) as draft:
                self.output_path = str(draft / output_path.relative_to(folder))
                self._write(results, samples)
                results_file = _move_files(Path(draft), folder)
        except OSError as error:
            raise SeekqaError(
                f"Cannot save the run in {folder} ({error.strerror}). The replies are kept: "
                "make room or give another --output_path, and repeat the command."
            ) from None
        finally:
            self.output_path = str(output_path)
        log.info(f"Saved as {results_file}")

    def _write(self, results: Results, samples: Samples) -> None:
        with self._raising_what_it_catches():
            super().save_results_aggregated(results, samples or None)
            for task, rows in samples.items():
                super().save_results_samples(task, rows)

    @contextmanager
    def _raising_what_it_catches(self) -> Iterator[None]:
        """Within the block, an error that lm-eval's tracker catches is raised after all.

        The tracker's `except` clauses only log a warning. A filter on its logger runs inside that
        clause, where it can see the error and raise it.
        """
        callers_error = sys.exc_info()[1]
        pushes_to_hub = self.push_results_to_hub or self.push_samples_to_hub

        def raise_caught_error(record: logging.LogRecord) -> bool:
            error = sys.exc_info()[1]
            if error is None or error is callers_error:
                return True
            is_of_the_disk = bool(getattr(error, "errno", None))
            if pushes_to_hub and not is_of_the_disk:  # A failed upload must not cost the files.
                return True
            raise error

        logger = logging.getLogger(EvaluationTracker.__module__)
        earlier_level = logger.level
        logger.setLevel(logging.WARNING)  # Its other messages would name the draft folder.
        logger.addFilter(raise_caught_error)
        try:
            yield
        finally:
            logger.removeFilter(raise_caught_error)
            logger.setLevel(earlier_level)


def take_over_saving(tracker: EvaluationTracker) -> Saver:
    """Turn the tracker that lm-eval's command has already made into a `Saver`."""
    tracker.__class__ = Saver
    return cast(Saver, tracker)


def folder_of(output_path: Path) -> Path:
    """The folder that `--output_path` stands for, which may also name a results file."""
    return output_path.parent if output_path.suffix == ".json" else output_path


def require_writable(folder: Path, flag: str) -> None:
    """Find out now, and not when the replies are to be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SeekqaError(
            f"Cannot write into {folder} ({error.strerror}). Give another {flag}."
        ) from None


def git_silenced() -> AbstractContextManager[object]:
    """lm-eval saves the working folder's commit, and lets git print an error if there is none."""
    return patch("lm_eval.evaluator.get_git_commit_hash", _commit_of_working_folder)


def _commit_of_working_folder() -> str | None:
    try:
        described = subprocess.run(["git", "describe", "--always"], capture_output=True, text=True)
    except OSError:  # git is not installed.
        return None
    return described.stdout.strip() or None


def _hide_secrets(results: Results, samples: Samples) -> None:
    model_args = results["config"]["model_args"] or {}
    if isinstance(model_args, str):
        model_args = simple_parse_args_string(model_args)
        results["config"]["model_args"] = model_args
    gen_kwargs = results["config"].get("gen_kwargs") or {}
    secrets = Secrets(model_args, gen_kwargs)
    for task_config in results["configs"].values():  # lm-eval copies both to every task.
        secrets.hide_in(task_config.get("metadata") or {}, keys=model_args)
        secrets.hide_in(task_config.get("generation_kwargs") or {}, keys=gen_kwargs)
    for rows in samples.values():
        for row in rows:
            for _prompt, *details in row["arguments"]:
                if details and isinstance(details[0], dict):
                    secrets.hide_in(details[0], keys=gen_kwargs)
    secrets.hide_in(model_args, keys=model_args)
    secrets.hide_in(gen_kwargs, keys=gen_kwargs)


def _drop_errors_of_errors(results: Results) -> None:
    """lm-eval takes the pack's `f1_stderr` for a metric, and gives it an error of its own."""
    for figures in results["results"].values():
        for key in list(figures):
            if "_stderr_stderr," in key:
                del figures[key]


def _move_files(draft: Path, folder: Path) -> Path:
    """Move a run's files, and return the new place of its results file.

    That file comes last, so that no reader finds it without its samples.
    """
    samples_files = list(draft.rglob("*.jsonl"))
    results_files = list(draft.rglob("*.json"))
    for file in [*samples_files, *results_files]:
        if file.is_file():  # A model's name, and so its folder's, may end in .json too.
            target = folder / file.relative_to(draft)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
    return target
