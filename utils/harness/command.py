"""`seekqa run`: lm-eval's own command line, with the pack's tasks and `hf-fast` at hand."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

import lm_eval.models  # noqa: F401 (If it came after a registration, its backends would vanish.)
from lm_eval.api.registry import model_registry

from ..adapter.command_line import CommandConfig, run_command_line
from ..adapter.saving import folder_of
from ..messages import SeekqaError
from ..records.credentials import Secrets
from .loading import task_manager


def run(arguments: Sequence[str]) -> None:
    """Run the command with these of lm-eval's flags."""
    if "hf-fast" not in model_registry:  # It goes by name, so that other backends need no torch.
        model_registry.register("hf-fast", target="seekqa.fast.model:FastHFLM")
    run_command_line(arguments, _configure, task_manager)


def _configure(config: CommandConfig, given_flags: set[str]) -> None:
    # lm-eval logs the model args before any task is there to hide a key in them.
    Secrets(config.model_args or {}).hide_in_logs()
    if config.model == "hf-fast" and "batch_size" not in given_flags:
        config.batch_size = "auto"
    config.log_samples = True  # Every other command needs them.
    _require_writable(folder_of(Path(config.output_path)))


def _require_writable(folder: Path) -> None:
    """A run is saved only at its end, which is too late to learn that it cannot be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SeekqaError(
            f"Cannot write into {folder} ({error.strerror}). Give another --output_path."
        ) from None
