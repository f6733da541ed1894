"""Read a run of format 1, which holds no description of its task.

This is a record of what was released, so it names tasks and must not follow today's YAMLs.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...records.description import Description, definition_parts, digest
from ...records.setup import Setup, parse_signature
from . import stock

Config = Mapping[str, Any]

# lm-eval saves a hook's source. These are the hashes of the pack's.
_HOOKS = {
    "165f3f21": "load_papers", "08069fc9": "load_dialogues", "6eb34027": "load_helm_dialogues",
    "234aeb26": "cut_at_evidence", "ab7a8c94": "whole_paper", "b411d821": "abstract_only",
    "703692e7": "one_turn_each", "ad724632": "every_turn", "ab0c825c": "helm_turns",
    "c43a1ffb": "score_qasper", "a326811e": "score_quac", "9b6a08c0": "score_quac_official",
    "c2fb1cf3": "score_helm", "a74698fd": "mean", "4e281c28": "heq_d", "9c2f8072": "heq_d_stderr",
}  # fmt: skip
_NOT_AVERAGED_SCORES = {"trimmed", "answer_visible", "shots_shown", "heq_d", "heq_d_stderr"}
_LENGTH_FLAGS = {"max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens"}


class _Released(NamedTuple):
    definition: str
    docs: str
    scorer: str
    metrics: list[str]
    until: list[str]
    max_gen_toks: int
    shows: str


def _qasper(definition: str, docs: str, shows: str) -> _Released:
    return _Released(
        definition, docs, "score_qasper", ["f1", "em", "opencompass_acc"], [], 50, shows
    )


_CUT = "the paper from its first gold evidence on"
_RELEASED = {
    "qaspercut": _qasper("d36991f8bca7", "cut_at_evidence", _CUT),
    "qaspercut_chat": _qasper("cc673e5602a4", "cut_at_evidence", f"{_CUT}, in chat wording"),
    "qaspercut_uncut": _qasper("c4d0f55a870a", "whole_paper", "the whole paper"),
    "qaspercut_abstract": _qasper("7ed0056d8db0", "abstract_only", "title and abstract"),
    "quac": _Released(
        "c002cc9b057b", "one_turn_each", "score_quac", ["f1", "em"],
        ["\nQuestion:"], 100, "one drawn turn, with its history",
    ),
    "quac_all_turns": _Released(
        "08b10d1b82ce", "every_turn", "score_quac_official",
        ["official_f1", "heq_q", "unfiltered_f1", "f1"],
        ["\nQuestion:"], 100, "every turn, with its history",
    ),
    "quac_helm": _Released(
        "189219dfa3be", "helm_turns", "score_helm", ["helm_f1", "helm_em", "helm_quasi_em"],
        ["\n"], 100, "HELM's drawn turn, without the turn before it",
    ),
}  # fmt: skip


def read(name: str, results: Config) -> tuple[Description, Setup]:
    config = results["configs"][name]
    description = stock.describe(name, config) if name in stock.TASKS else _describe(name, results)
    setup = parse_signature(config["metadata"]["signature"])
    return description, stock.completed(setup, description, results)


def _hook(source: object) -> object:
    return _HOOKS.get(digest(source) or "", source)


def _describe(name: str, results: Config) -> Description:
    saved, flags = results["configs"][name], stock.generation_flags(results)
    hooks = {
        key: _hook(saved.get(key)) for key in ("custom_dataset", "process_docs", "process_results")
    }
    is_qasper = any(key.startswith("answer_visible,") for key in results["results"][name])
    main, cluster = ("qaspercut", "paper_id") if is_qasper else ("quac", "dialogue_id")
    alike = (key for key, value in _RELEASED.items() if value.docs == hooks["process_docs"])
    parent = name if name in _RELEASED else next(alike, main)
    released = _RELEASED[parent]

    listed = {entry["metric"]: _hook(entry.get("aggregation")) for entry in saved["metric_list"]}
    if "bypass" in listed:  # --predict_only replaced the scorer and the metrics
        hooks["process_results"], listed = released.scorer, dict.fromkeys(released.metrics, "mean")
    own = {key: value for key, value in listed.items() if value not in _HOOKS.values()}
    # The saved generation arguments have --gen_kwargs in them.
    flagged = set(flags) | ({"max_gen_toks"} if _LENGTH_FLAGS & set(flags) else set())
    protocol = {"until": released.until, "max_gen_toks": released.max_gen_toks}
    protocol |= {"do_sample": False, "temperature": 0}
    generation = {
        key: value for key, value in saved["generation_kwargs"].items() if key not in flagged
    }
    generation |= {key: protocol[key] for key in flagged & protocol.keys()}
    shots = dict(saved.get("fewshot_config") or {})
    if named := re.match(r"<function (\w+) at", str(shots.get("process_docs"))):
        shots["process_docs"] = named[1]

    config = {**saved, **hooks, "generation_kwargs": generation, "fewshot_config": shots}
    parts = definition_parts(config, version=1, cluster=cluster, metric_list=own)
    is_variant = name != parent or digest(parts, 12) != released.definition
    averaged = [key for key in listed if key not in own and key not in _NOT_AVERAGED_SCORES]
    scorer = hooks["process_results"]
    return Description(
        corpus="qasper" if is_qasper else "quac",
        cluster=cluster,
        headline=next(iter(averaged or listed)),
        averaged=averaged,
        scorer=str(scorer) if scorer in _HOOKS.values() else None,
        shows=f"a variant of {parent}" if is_variant else released.shows,
        parts=parts,
        parent=parent if is_variant else None,
        place=list(_RELEASED).index(parent) - list(_RELEASED).index(main) + 1,
        label="not lm-eval's qasper protocol" if is_qasper else None,
        compare_with=list(dict.fromkeys([parent, main])),
        covered_by="qasper_full" if is_qasper else "quac_all_turns",
        asks_only="an extractive answer" if is_qasper and not is_variant else None,
        filter=saved["filter_list"][0]["name"] if saved.get("filter_list") else "none",
    )
