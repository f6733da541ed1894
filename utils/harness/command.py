"""`seekqa run`: lm-eval's own command line, with the pack's tasks and `hf-fast` at hand."""

import gc
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import lm_eval.models  # noqa: F401 (If it came after a registration, its backends would vanish.)
from lm_eval.api.registry import model_registry

from ..adapter.command_line import CommandConfig, run_command_line
from ..adapter.constructing import needing_extra
from ..adapter.saving import folder_of, require_writable
from ..backends.model_args import ModelArgs
from ..messages import printable
from ..records.credentials import Secrets
from .loading import task_manager
from .server_flags import is_address, server_flags
from .short_command import Flags, checkpoints_in, with_step


def run(arguments: Sequence[str]) -> None:
    """Run the command. Its arguments are lm-eval's flags, which the names of models may precede."""
    if "hf-fast" not in model_registry:  # It goes by name, so that other backends need no torch.
        model_registry.register("hf-fast", target="seekqa.fast.model:FastHFLM")
    names = list(takewhile(lambda word: not word.startswith("-"), arguments))
    if not names:
        run_command_line(arguments, _configure, task_manager)
        return
    given = Flags.parsed(arguments[len(names) :])
    for name in names:
        for flags in _long_commands(name, given):
            print(printable(flags.command()), flush=True)
            run_command_line(flags.words(), _configure, task_manager)
            gc.collect()  # The next model needs this one's memory.


def _long_commands(name: str, given: Flags) -> Iterator[Flags]:
    """The flags of each run that a model's name stands for."""
    if is_address(name):
        yield server_flags(name, given)
        return
    with needing_extra("hf"):
        from .local_flags import local_flags
    for checkpoint in checkpoints_in(name):
        yield local_flags(checkpoint, with_step(checkpoint, given))


def _configure(config: CommandConfig, given_flags: set[str]) -> None:
    # lm-eval logs the model args before any task is there to hide a key in them.
    Secrets(config.model_args or {}, config.gen_kwargs or {}).hide_in_logs()
    if config.model == "hf-fast" and "batch_size" not in given_flags:
        config.batch_size = "auto"
    config.log_samples = True  # Every other command needs them.
    require_writable(folder_of(Path(config.output_path)), "--output_path")
    if config.use_cache:
        require_writable(Path(f"{config.use_cache}_rank0.db").parent, "--use_cache")
    if config.model == "local-completions":
        _settle_tokenizer(config)


def _settle_tokenizer(config: CommandConfig) -> None:
    """`local-completions` would fail on a served name that has no tokenizer on the Hub.

    It gets the tokenizer that --metadata names, or else sends text, which the server then counts.
    """
    model_args = config.model_args
    if "tokenizer" in model_args or "tokenizer_backend" in model_args:
        return
    if ModelArgs(model_args).tokenizer().tokenizer is not None:
        return
    if config.metadata.get("tokenizer"):
        model_args["tokenizer"] = config.metadata["tokenizer"]
    else:
        model_args["tokenizer_backend"] = None
