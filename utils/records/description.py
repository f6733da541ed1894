"""What a task says of itself. It is saved with each run, so that the commands need no YAML."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ..protocols.scoring import Scorer, Scoring, packs_scorers, scoring_of

# The version of what the pack adds to lm-eval's results and samples files.
RUN_FORMAT = 5
# In the order of a table's columns.
PACKS_TASKS = [
    "qaspercut", "qaspercut_chat", "qaspercut_uncut", "qaspercut_abstract", "qasper_full",
    "qasper_evidence", "quac", "quac_all_turns", "quac_helm", "quac_instructed", "quac_own_history",
]  # fmt: skip

# lm-eval's own, each with its headline, the answers that it asks for, its wording and its choices.
STOCK_TASKS = {
    "qasper_bool": ("f1", "a yes/no answer", "with a choice of yes or no", ["No", "Yes"]),
    "qasper_freeform": ("f1_abstractive", "a free-form answer", "free-form questions", []),
}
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


def of_stock_task(name: str, config: Mapping[str, Any]) -> Description:
    """lm-eval's version stands for its hooks. Comparisons score its replies as `qasper_full`'s."""
    headline, asks_only, shows, choices = STOCK_TASKS[name]
    return Description(
        corpus="qasper",
        cluster="title",
        headline=headline,
        averaged=[] if choices else [headline],
        scorer="score_qasper_full",
        shows=f"title and abstract, {shows} (lm-eval's qasper)",
        parts=_hashes(_changed(config, _WORDING_KEYS)),
        label="lm-eval's, not qaspercut's protocol",
        compare_with=["qaspercut", "qasper_full"],
        covered_by="qasper_full",
        asks_only=asks_only,
        per_annotation=True,
        choices=choices,
    )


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
    return str(digest([_plain(value)]))


def _plain(value: Any) -> Any:
    """A YAML's value in a form that is the same in every process."""
    if isinstance(value, float) and value.is_integer():  # lm-eval makes `temperature` a float
        return int(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    return packs_name(value) or _source(value) if callable(value) else value


def _source(hook: Any) -> object:
    """A user's hook counts by its whole file, since its helpers and constants are part of it."""
    if _is_packs(hook):  # `over_dataset`, around a user's function
        return [hook.__name__, {"make_docs": _plain(hook.__wrapped__)}]
    if not hasattr(hook, "__qualname__"):  # an object that can be called
        hook = type(hook).__call__
    try:
        lines, start = inspect.findsource(
            hook if inspect.isfunction(hook) else inspect.unwrap(hook)
        )
    except (OSError, TypeError):  # it has no file, as code that is written in C
        return hook.__qualname__
    return [[hook.__qualname__, start, "".join(lines)], {}]


def packs_name(hook: Any) -> str | None:
    """The name of one of the pack's hooks, or None. A hash takes the name, and not the code."""
    return str(hook.__name__) if _is_packs(hook) and _is_packs(inspect.unwrap(hook)) else None


def _is_packs(hook: object) -> bool:
    # `functools.wraps` copies `__module__`, so look at where the code itself stands.
    module: str = getattr(hook, "__globals__", {}).get("__name__", "")
    return module.partition(".")[0] == __name__.partition(".")[0]


def digest(value: object, length: int = 8) -> str | None:
    """None for an empty value. Free text may hold a secret, so it is signed only as this hash."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length] if value else None
