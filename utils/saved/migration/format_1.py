"""Describe a task of format 1, which saved no description, from the config that lm-eval saved."""

import re
from typing import Any, NamedTuple

from ...records.definition import definition_parts
from ...records.description import Description
from ...records.hashing import digest
from ..files import Saved, flags_of

# lm-eval saves a hook's source. These are the hashes of the pack's hooks in format 1.
_HOOKS = {
    "165f3f21": "load_papers", "08069fc9": "load_dialogues", "6eb34027": "load_helm_dialogues",
    "234aeb26": "cut_at_evidence", "ab7a8c94": "whole_paper", "b411d821": "abstract_only",
    "703692e7": "one_turn_each", "ad724632": "every_turn", "ab0c825c": "helm_turns",
    "c43a1ffb": "score_qasper", "a326811e": "score_quac", "9b6a08c0": "score_quac_official",
    "c2fb1cf3": "score_helm", "a74698fd": "mean", "4e281c28": "heq_d", "9c2f8072": "heq_d_stderr",
}  # fmt: skip
_NOT_AVERAGED_SCORES = {"trimmed", "answer_visible", "shots_shown", "heq_d", "heq_d_stderr"}


class _Scorer(NamedTuple):
    """One of format 1's scorers, with the generation arguments of the tasks that use it."""

    metrics: list[str]
    until: list[str]
    max_gen_toks: int


class _Task(NamedTuple):
    """One of format 1's tasks."""

    definition: str
    process_docs: str
    scorer: str
    shows: str


_SCORERS = {
    "score_qasper": _Scorer(["f1", "em", "opencompass_acc"], [], 50),
    "score_quac": _Scorer(["f1", "em"], ["\nQuestion:"], 100),
    "score_quac_official": _Scorer(
        ["official_f1", "heq_q", "unfiltered_f1", "f1"], ["\nQuestion:"], 100
    ),
    "score_helm": _Scorer(["helm_f1", "helm_em", "helm_quasi_em"], ["\n"], 100),
}
_CUT = "the paper from its first gold evidence on"
_TASKS = {
    "qaspercut": _Task("d36991f8bca7", "cut_at_evidence", "score_qasper", _CUT),
    "qaspercut_chat": _Task(
        "cc673e5602a4", "cut_at_evidence", "score_qasper", f"{_CUT}, in chat wording"
    ),
    "qaspercut_uncut": _Task("c4d0f55a870a", "whole_paper", "score_qasper", "the whole paper"),
    "qaspercut_abstract": _Task(
        "7ed0056d8db0", "abstract_only", "score_qasper", "title and abstract"
    ),
    "quac": _Task(
        "c002cc9b057b", "one_turn_each", "score_quac", "one drawn turn, with its history"
    ),
    "quac_all_turns": _Task(
        "08b10d1b82ce", "every_turn", "score_quac_official", "every turn, with its history"
    ),
    "quac_helm": _Task(
        "189219dfa3be", "helm_turns", "score_helm", "HELM's drawn turn, without the turn before it"
    ),
}


def describe(name: str, results: Saved) -> Description:
    """The description of one of the pack's tasks, or of a user's variant of one."""
    config = dict(results["configs"][name])
    for key in ("custom_dataset", "process_docs", "process_results"):
        config[key] = _hook_name(config.get(key))
    is_qasper = any(key.startswith("answer_visible,") for key in results["results"][name])
    main_task = "qaspercut" if is_qasper else "quac"
    cluster = "paper_id" if is_qasper else "dialogue_id"
    parent = _parent_of(name, config["process_docs"]) or main_task
    original = _TASKS[parent]

    # Undo what the command's flags did to the config, to get that of the YAML.
    aggregations = {
        entry["metric"]: _hook_name(entry.get("aggregation")) for entry in config["metric_list"]
    }
    if "bypass" in aggregations:  # --predict_only has replaced the scorer and the metrics.
        config["process_results"] = original.scorer
        aggregations = dict.fromkeys(_SCORERS[original.scorer].metrics, "mean")
    config["generation_kwargs"] = _without_flag(
        config["generation_kwargs"], results, _SCORERS[original.scorer]
    )
    config["fewshot_config"] = _with_hook_name(config.get("fewshot_config") or {})

    users_own = {key: hook for key, hook in aggregations.items() if hook not in _HOOKS.values()}
    parts = definition_parts(config, version=1, cluster=cluster, metric_list=users_own)
    is_variant = name != parent or digest(parts, 12) != original.definition
    averaged = [key for key in aggregations if key not in {*users_own, *_NOT_AVERAGED_SCORES}]
    return Description(
        corpus="qasper" if is_qasper else "quac",
        cluster=cluster,
        headline=next(iter(averaged or aggregations)),
        averaged=averaged,
        scorer=config["process_results"] if config["process_results"] in _SCORERS else None,
        shows=f"a variant of {parent}" if is_variant else original.shows,
        parts=parts,
        parent=parent if is_variant else None,
        label="not lm-eval's qasper protocol" if is_qasper else None,
        compare_with=list(dict.fromkeys([parent, main_task])),
        covered_by="qasper_full" if is_qasper else "quac_all_turns",
        asks_only="an extractive answer" if is_qasper and not is_variant else None,
        filter=config["filter_list"][0]["name"] if config.get("filter_list") else "none",
    )


def _hook_name(source: Any) -> Any:
    """The name of the pack's hook with this source. A user's hook stays as it is."""
    return _HOOKS.get(digest(source) or "", source)


def _parent_of(name: str, process_docs: object) -> str | None:
    """The pack's task of this name, or else the first that makes its docs in the same way."""
    if name in _TASKS:
        return name
    return next((key for key, task in _TASKS.items() if task.process_docs == process_docs), None)


def _without_flag(generation: Saved, results: Saved, scorer: _Scorer) -> dict[str, Any]:
    """The generation arguments, with the protocol's value for each that --gen_kwargs has set."""
    flagged = set(flags_of(results).get("gen_kwargs") or {})
    if any(re.fullmatch(r"max_\w*tokens", key) for key in flagged):  # such as max_new_tokens
        flagged.add("max_gen_toks")
    protocol = {
        "until": scorer.until,
        "max_gen_toks": scorer.max_gen_toks,
        "do_sample": False,
        "temperature": 0,
    }
    unflagged = {key: value for key, value in generation.items() if key not in flagged}
    return unflagged | {key: value for key, value in protocol.items() if key in flagged}


def _with_hook_name(fewshot_config: Saved) -> dict[str, Any]:
    """The config with a plain name in place of "<function one_turn_each at 0x...>"."""
    function = re.match(r"<function (\w+) at", str(fewshot_config.get("process_docs")))
    if function is None:
        return dict(fewshot_config)
    return {**fewshot_config, "process_docs": function[1]}
