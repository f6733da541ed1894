"""Save a run whole or not at all, and without keys. lm-eval's own takes a failure for a warning."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lm_eval.loggers import EvaluationTracker
from lm_eval.utils import simple_parse_args_string

from ..messages import SeekqaError, log
from ..records.credentials import Secrets
from ..records.hashing import digest

_LONGEST_NAME = 200  # bytes of a folder's name; file systems allow 255


class Saver(EvaluationTracker):
    output_path: str | None
    when_saved: Callable[[], None] | None = None

    def save_results_aggregated(self, results: dict[str, Any], samples: Any = None) -> None:
        """With the samples."""
        if isinstance(args := results["config"]["model_args"] or {}, str):
            args = results["config"]["model_args"] = simple_parse_args_string(args)
        secrets = Secrets(args)
        for holder in [*(task.get("metadata") or {} for task in results["configs"].values()), args]:
            secrets.hide_in(holder, args)  # lm-eval copies the model args to every task
        for row in results["results"].values():  # lm-eval gives our standard errors one too
            for key in [key for key in row if "_stderr_stderr," in key]:
                del row[key]
        about = self.general_config_tracker
        if len(name := about.model_name_sanitized.encode()) > _LONGEST_NAME:
            end = name[-_LONGEST_NAME:].decode(errors="ignore")
            about.model_name_sanitized = f"{digest(about.model_name)}{end}"
        if self.output_path:
            self._save_whole(Path(self.output_path), results, samples or {})
        if self.when_saved:
            self.when_saved()

    def save_results_samples(self, task_name: str, samples: Any) -> None:
        """They were saved with the results."""

    def _save_whole(self, given: Path, results: dict[str, Any], samples: dict[str, Any]) -> None:
        """lm-eval writes into a draft folder, from which the files are moved."""
        folder = folder_of(given)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(".part", ".", folder) as draft:
                self.output_path = str(draft / given.relative_to(folder))
                self._write(results, samples)
                # The results come last, so that no reader finds them without their samples.
                files = [*Path(draft).rglob("*.jsonl"), *Path(draft).rglob("*.json")]
                for file in filter(Path.is_file, files):
                    (target := folder / file.relative_to(draft)).parent.mkdir(exist_ok=True)
                    file.replace(target)
        except OSError as error:
            raise SeekqaError(
                f"Cannot save the run in {folder} ({error.strerror}). The replies are kept: "
                "make room or give another --output_path, and repeat the command."
            ) from None
        finally:
            self.output_path = str(given)
        log.info(f"Saved as {target}")

    def _write(self, results: dict[str, Any], samples: dict[str, Any]) -> None:
        def raise_what_it_caught(record: logging.LogRecord) -> bool:
            error, pushes = sys.exc_info()[1], self.push_results_to_hub or self.push_samples_to_hub
            is_of_the_disk = getattr(error, "errno", None) or not pushes
            if error and is_of_the_disk and "Could not save" in record.msg:
                raise error
            return True

        logger = logging.getLogger(EvaluationTracker.__module__)
        level = logger.level
        logger.setLevel(logging.WARNING)
        logger.addFilter(raise_what_it_caught)
        try:
            super().save_results_aggregated(results, samples or None)
            for task, rows in samples.items():
                super().save_results_samples(task, rows)
        finally:
            logger.removeFilter(raise_what_it_caught)
            logger.setLevel(level)


def folder_of(output_path: Path) -> Path:
    return output_path.parent if output_path.suffix == ".json" else output_path
