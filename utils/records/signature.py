"""The one line that says how a score was made: `task|key:value|...`."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

# These are left out of the line where they do not apply.
_IF_SET = (
    "forced", "think_end_token", "enable_thinking", "template_args", "template", "sampling",
    "sampling_seed", "bos", "unhashed", "context", "budget", "made_by",
)  # fmt: skip
FIELDS = (
    "version", "data", "train", "origin", "docs", "stop_seed", "shots", "shot_seed", "window",
    "trim", "chat", "system", "max_gen_toks", "gen_overrides", "definition", "split",
    "backend_cuts", *_IF_SET,
)  # fmt: skip
_FREE_TEXT = {"system", "gen_overrides", "think_end_token", "template_args", "template"}
_WHOLE_NUMBERS = {"stop_seed", "shots", "shot_seed", "window", "max_gen_toks", "bos", "budget"}
UNKNOWN_SEED = "unknown"


@dataclass(frozen=True)
class Signature:
    task: str
    fields: Mapping[str, str]

    @classmethod
    def build(cls, task: str, **values: Any) -> "Signature":
        """`generation` and `protocol_generation` are the arguments sent and the YAML's."""
        sent, protocol = values.pop("generation", {}), values.pop("protocol_generation", {})
        values["max_gen_toks"] = sent.get("max_gen_toks")
        values["gen_overrides"] = {
            key: value
            for key, value in sent.items()
            if key != "max_gen_toks" and value != protocol.get(key)
        }
        if values.pop("multiturn", False) and values.get("chat") and values.get("shots"):
            values["chat"] = "multiturn"
        return cls(task, dict.fromkeys(FIELDS, "none")).with_values(**values)

    @classmethod
    def parse(cls, text: str) -> "Signature":
        task, *parts = text.split("|")
        pairs = (part.partition(":") for part in parts)
        return cls(task, dict.fromkeys(FIELDS, "none") | {key: value for key, _, value in pairs})

    def with_values(self, **values: Any) -> "Signature":
        words = {
            key: as_word(digest(value) if key in _FREE_TEXT else value)
            for key, value in values.items()
        }
        return Signature(self.task, {**self.fields, **words})

    def value(self, key: str) -> Any:
        """A field as text, a whole number or None."""
        if self[key] == "none":
            return None
        return int(self[key]) if key in _WHOLE_NUMBERS else self[key]

    def __getitem__(self, key: str) -> str:
        return self.fields[key]

    def __str__(self) -> str:
        shown = (key for key in self.fields if key not in _IF_SET or self[key] != "none")
        return "|".join([self.task, *(f"{key}:{self[key]}" for key in shown)])


def digest(value: object, length: int = 8) -> str | None:
    """Free text may hold a secret or a line break, so a signature has only its hash."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length] if value else None


def context_label(context: str | None, budget: int | None) -> str | None:
    """What must stand beside a score that was made on another context than the task's own."""
    oracle = " (the oracle: uses gold evidence)" if context == "evidence" else ""
    return (
        ", ".join(
            filter(
                None,
                [context and f"context {context}{oracle}", f"budget {budget}" if budget else None],
            )
        )
        or None
    )


def joined_seeds(seeds: Iterable[object]) -> str:
    """The `sampling_seed` field, from all the seeds on which a draw may depend."""
    return "/".join(dict.fromkeys(str(seed) for seed in seeds if seed is not None)) or UNKNOWN_SEED


def as_word(value: object) -> str:
    """A value as the signature spells it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ",".join(f"{key}={as_word(each)}" for key, each in sorted(value.items())) or "none"
    return "none" if value is None else str(value)
