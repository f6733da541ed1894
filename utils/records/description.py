"""What a task says of itself. It is saved with each run, so that the commands need no YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import uuid4

from ..protocols.scoring import Scorer, Scoring, packs_scorers, scoring_of
from .hashing import UnhashableError, digest, plain

# The version of what the pack adds to lm-eval's results and samples files.
RUN_FORMAT = 4
_UNHASHED = "unhashed-"

# The keys that decide prompts and scores, each with the value that it has if left out.
_WORDING_KEYS: dict[str, Any] = {
    **dict.fromkeys(["doc_to_text", "doc_to_target", "doc_to_choice", "gen_prefix"]),
    "description": "",
    "target_delimiter": " ",
    "fewshot_delimiter": "\n\n",
}
_HOOK_KEYS = ("custom_dataset", "process_docs", "process_results")
_DECIDING_KEYS = (
    _WORDING_KEYS
    | dict.fromkeys([*_HOOK_KEYS, "generation_kwargs", "filter_list", "training_split"])
    | {"fewshot_split": None, "repeats": 1}
)
_SHOT_DEFAULTS = {"sampler": "default", "samples": None, "fewshot_indices": None}


@dataclass(frozen=True)
class Description:
    corpus: str
    cluster: str  # the doc field within which questions are not independent
    headline: str
    averaged: list[str]  # the scorer's metrics that are means over questions
    scorer: str | None  # the name of one of the pack's; None for a user's own
    shows: str
    parts: dict[str, str]  # a hash for each part of the definition
    parent: str | None = None
    place: int = 0  # among its corpus's tasks in tables; a variant follows its parent
    label: str | None = None
    compare_with: list[str] = field(default_factory=list)
    covered_by: str | None = None  # a task that asks every question of this data set
    asks_only: str | None = None  # the kind of answer that a question must have
    filter: str = "none"  # the first of `filter_list`, which the commands read
    takes_context: bool = False  # whether the `context` setting applies to it
    per_annotation: bool = False  # docs have no ids, and repeat a question for each annotator
    choices: list[str] = field(default_factory=list)  # answers chosen by log-likelihood

    @property
    def definition(self) -> str:
        return str(digest(self.parts, 12))

    @property
    def unhashed_parts(self) -> list[str]:
        return [key for key, hashed in self.parts.items() if hashed.startswith(_UNHASHED)]

    @property
    def remarks(self) -> str | None:
        """What must stand beside the task's name."""
        parent = self.parent and f"variant of {self.parent}"
        return "; ".join(filter(None, [parent, self.label])) or None

    @cached_property
    def packs_scorer(self) -> Scorer | None:
        return packs_scorers().get(self.scorer or "")

    @property
    def lenient_metric(self) -> str | None:
        """The lenient score that the commands can compute from a run's replies."""
        metric, has_rule = self.scoring.metric, self.scoring.lenient_answer
        return f"{metric.name}_lenient" if metric and has_rule and not self.per_annotation else None

    @cached_property
    def scoring(self) -> Scoring:
        return scoring_of(self.packs_scorer)


def definition_parts(config: Mapping[str, Any], **others: object) -> dict[str, str]:
    """Hash what decides prompts and scores, in a YAML or in the config that lm-eval saved."""
    parts = _changed(config, _DECIDING_KEYS)
    inherited = {key: config.get(key, default) for key, default in _DECIDING_KEYS.items()}
    inherited |= _SHOT_DEFAULTS | {"split": config.get("fewshot_split")}
    parts["fewshot_config"] = _changed(config.get("fewshot_config") or {}, inherited)
    return _hashes(parts | others)


def wording_parts(config: Mapping[str, Any]) -> dict[str, str]:
    """For lm-eval's own tasks, whose version stands for their hooks."""
    return _hashes(_changed(config, _WORDING_KEYS))


def _changed(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: config[key]
        for key, default in defaults.items()
        if key in config and config[key] is not default and _hash(config[key]) != _hash(default)
    }


def _hashes(parts: Mapping[str, object]) -> dict[str, str]:
    return {
        key: _hash(value) for key, value in sorted(parts.items()) if value not in (None, False, {})
    }


def _hash(value: object) -> str:
    try:
        return str(digest([plain(value)]))
    except (UnhashableError, RecursionError):
        return f"{_UNHASHED}{uuid4().hex}"  # it equals no other, so such runs are never pooled
