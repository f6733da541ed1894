"""`seekqa run MODEL`: turn a model's name into lm-eval's flags."""

import argparse
import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..adapter.command_line import MergePairs, parsed_pairs
from ..checkpoints.files import has_whole_model
from ..messages import SeekqaError, note
from ..records.credentials import Secrets

_STEP_FOLDER = re.compile(r"checkpoint-(\d+)")  # as transformers' Trainer names them
_NO = ("false", "no")


@dataclass(frozen=True)
class Flags:
    """The flags of lm-eval that the short command may choose. None stands for no choice yet."""

    model: str | None = None
    model_args: dict[str, Any] = field(default_factory=dict)
    device: str | None = None
    # True, False, or the name of one of several templates.
    apply_chat_template: bool | str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    gen_kwargs: dict[str, Any] = field(default_factory=dict)  # which is read only to hide its keys
    others: Sequence[str] = ()  # all other words of the command, as they were typed

    @classmethod
    def parsed(cls, words: Sequence[str]) -> "Flags":
        parser = argparse.ArgumentParser("seekqa run", add_help=False, allow_abbrev=False)
        parser.add_argument("--model", "-M")
        parser.add_argument("--model_args", "-a", nargs="+", action=MergePairs, default={})
        parser.add_argument("--device")
        parser.add_argument("--apply_chat_template", nargs="?", const=True)
        parser.add_argument("--metadata", nargs="+", action=MergePairs, default={})
        parser.add_argument("--gen_kwargs", nargs="+", action=MergePairs, default={})
        known, others = parser.parse_known_args(words)
        if str(known.apply_chat_template).lower() in _NO:
            known.apply_chat_template = False
        return cls(**vars(known), others=others)

    def words(self) -> list[str]:
        """The flags as the long command takes them."""
        words = ["--model", str(self.model), "--model_args", _as_pairs(self.model_args)]
        if self.device:
            words += ["--device", self.device]
        if self.apply_chat_template:
            words.append("--apply_chat_template")
        if isinstance(self.apply_chat_template, str):
            words.append(self.apply_chat_template)
        if self.metadata:
            words += ["--metadata", _as_pairs(self.metadata)]
        if self.gen_kwargs:
            words += ["--gen_kwargs", _as_pairs(self.gen_kwargs)]
        return [*words, *self.others]

    def command(self) -> str:
        """The long command on one line, for a shell. Any key in it is hidden."""
        line = shlex.join(["seekqa", "run", *self.words()])
        return Secrets(self.model_args, self.gen_kwargs).hidden(line)


def _as_pairs(values: dict[str, Any]) -> str:
    """`key=value,key=value`, or JSON if lm-eval would not read the same values back from that."""
    pairs = ",".join(f"{key}={value}" for key, value in values.items())
    try:
        reads_back = parsed_pairs(pairs) == values
    except ValueError:  # as for a folder with a comma in its name
        reads_back = False
    return pairs if reads_back else json.dumps(values)


def checkpoints_in(name: str) -> list[str]:
    """The models that a name stands for: a folder's `checkpoint-N` folders, or else the one."""
    folder = Path(name).expanduser()
    if folder.is_file():
        raise SeekqaError(
            f"{name} is a file. Give the model's folder; or, for a GGUF file, serve it with "
            "llama-server and give that server's address."
        )
    if not folder.is_dir():
        return [name]
    numbered = [path for path in folder.iterdir() if _step_of(path) is not None]
    saved_on_the_way = [
        str(path) for path in sorted(numbered, key=lambda path: _step_of(path) or 0)
    ]
    is_model_itself = has_whole_model(folder) or (folder / "adapter_config.json").is_file()
    if saved_on_the_way and not is_model_itself:
        return saved_on_the_way
    if saved_on_the_way:
        note(f"{name} holds a finished model. To run its checkpoints, give {folder}/checkpoint-*")
    return [str(folder)]


def with_step(checkpoint: str, flags: Flags) -> Flags:
    """The flags with the settings that put a `checkpoint-N` folder on its training's curve."""
    path = Path(checkpoint)
    step = _step_of(path)
    if step is None:
        return flags
    training = path.absolute().parent.name
    return replace(flags, metadata={"model_name": training, "step": step} | flags.metadata)


def _step_of(folder: Path) -> int | None:
    numbered = _STEP_FOLDER.fullmatch(folder.name)
    return int(numbered[1]) if numbered else None
