"""Run lm-eval's own command line with some of its choices made beforehand."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol
from unittest.mock import patch

from lm_eval._cli.utils import MergeDictAction, key_val_to_dict, try_parse_json
from lm_eval.config import evaluate_config
from lm_eval.tasks import TaskManager

from .constructing import ModelMaker
from .saving import Saver

_DEFAULT_OUTPUT_PATH = "runs"
# The argparse action with which lm-eval reads flags such as --model_args.
MergePairs = MergeDictAction


class CommandConfig(Protocol):
    """The part of lm-eval's `EvaluatorConfig`, its parsed flags, that the pack reads or sets."""

    model: str
    model_args: dict[str, Any]
    gen_kwargs: dict[str, Any] | None
    metadata: dict[str, Any]
    use_cache: str | None
    batch_size: int | str
    log_samples: bool
    output_path: str


# Takes the parsed flags, and the names of those that the user gave.
Configure = Callable[[CommandConfig, set[str]], None]


def run_command_line(
    arguments: Sequence[str], configure: Configure, task_manager: Callable[..., TaskManager]
) -> None:
    """Run `lm_eval` with these arguments, and always save the run.

    `task_manager` takes the tasks that are asked for, and then the arguments of `TaskManager`.
    lm-eval has no flag or plugin hook for any of this, so its names are swapped while it runs.
    """
    from lm_eval.__main__ import cli_evaluate

    class Config(evaluate_config.EvaluatorConfig):
        """lm-eval's config, which `configure` sees and which finds tasks by `task_manager`."""

        @classmethod
        def from_cli(cls, flags: Namespace) -> CommandConfig:
            in_file = cls.load_yaml_config(flags.config) if flags.config else {}
            output_path = vars(flags).get("output_path") or in_file.get("output_path")
            flags.output_path = output_path or _DEFAULT_OUTPUT_PATH
            config: CommandConfig = super().from_cli(flags)
            configure(config, {*vars(flags), *in_file})
            return config

        def process_tasks(self, *args: object, **options: object) -> TaskManager:
            with patch("lm_eval.tasks.TaskManager", partial(task_manager, self.tasks)):
                return super().process_tasks(*args, **options)

    with (
        patch.object(evaluate_config, "EvaluatorConfig", Config),
        patch("lm_eval.loggers.EvaluationTracker", Saver),
        patch("lm_eval.api.registry.get_model", ModelMaker),
        patch("sys.argv", ["seekqa", "run", *arguments]),
    ):
        cli_evaluate()


def parsed_pairs(text: str) -> dict[str, Any]:
    """Read JSON or `key=value,key=value`, as lm-eval's command line does."""
    from_json = try_parse_json(text)
    if isinstance(from_json, dict):
        return from_json
    return dict(key_val_to_dict(text))
