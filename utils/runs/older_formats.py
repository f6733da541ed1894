"""Describe runs that hold no description: format 1, and lm-eval's stock `qasper` tasks.

These are records of what was released, so they name tasks and must not follow the YAMLs.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..description import Description, definition_parts, wording_parts
from ..signature import Signature, digest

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
_BUILTIN = {
    "qasper_bool": ("f1", "a yes/no answer", "with a choice of yes or no", ["No", "Yes"]),
    "qasper_freeform": ("f1_abstractive", "a free-form answer", "free-form questions", []),
}


def upgrade(name: str, results: Config) -> tuple[Description, Signature] | None:
    """None for a task that is neither the pack's nor lm-eval's `qasper`."""
    config = results["configs"][name]
    metadata = config.get("metadata") or {}
    if name in _BUILTIN:
        description = _builtin(name, config)
    elif "run_format" in metadata:
        description = _format_1(name, results)
    else:
        return None
    saved = metadata.get("signature")
    signature = Signature.parse(str(saved)) if saved else _stock_signature(name, results)
    args = results.get("config", {}).get("model_args")
    args = args if isinstance(args, dict) else {}
    arguments = dict(args.get("chat_template_args") or {})
    templated = {
        "enable_thinking": arguments.pop("enable_thinking", args.get("enable_thinking")),
        "template_args": arguments,
        "template": results.get("chat_template"),
    }
    was_fitted = "none" not in (signature["window"], signature["trim"])
    return description, signature.with_values(
        definition=description.definition,
        split="validation",  # format 1 scored it whatever the YAML said
        backend_cuts="unverified" if was_fitted else "unknown",
        think_end_token=args.get("think_end_token"),
        **(dict.fromkeys(templated) if signature["chat"] == "no" else templated),
    )


def _flags(results: Config) -> Config:
    return results.get("config", {}).get("gen_kwargs") or {}


def _hook(source: object) -> object:
    return _HOOKS.get(digest(source) or "", source)


def _format_1(name: str, results: Config) -> Description:
    saved, flags = results["configs"][name], _flags(results)
    hooks = {
        key: _hook(saved.get(key)) for key in ("custom_dataset", "process_docs", "process_results")
    }
    is_qasper = any(key.startswith("answer_visible,") for key in results["results"][name])
    main, cluster = ("qaspercut", "paper_id") if is_qasper else ("quac", "dialogue_id")
    alike = (key for key, each in _RELEASED.items() if each.docs == hooks["process_docs"])
    parent = name if name in _RELEASED else next(alike, main)
    released = _RELEASED[parent]

    listed = {entry["metric"]: _hook(entry.get("aggregation")) for entry in saved["metric_list"]}
    if "bypass" in listed:  # --predict_only replaced both
        hooks["process_results"], listed = released.scorer, dict.fromkeys(released.metrics, "mean")
    own = {key: each for key, each in listed.items() if each not in _HOOKS.values()}
    # The saved generation arguments have --gen_kwargs in them.
    flagged = set(flags) | ({"max_gen_toks"} if _LENGTH_FLAGS & set(flags) else set())
    protocol = {"until": released.until, "max_gen_toks": released.max_gen_toks}
    protocol |= {"do_sample": False, "temperature": 0}
    generation = {
        key: each for key, each in saved["generation_kwargs"].items() if key not in flagged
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


def _builtin(name: str, config: Config) -> Description:
    headline, asks_only, shows, choices = _BUILTIN[name]
    return Description(
        corpus="qasper",
        cluster="title",
        headline=headline,
        averaged=[] if choices else [headline],
        scorer="score_qasper_full",
        shows=f"title and abstract, {shows} (lm-eval's qasper)",
        parts=wording_parts(config),
        label="lm-eval's, not qaspercut's protocol",
        compare_with=["qaspercut", "qasper_full"],
        covered_by="qasper_full",
        asks_only=asks_only,
        per_annotation=True,
        choices=choices,
    )


def _stock_signature(name: str, results: Config) -> Signature:
    config, shots = results["configs"][name], results.get("n-shot", {}).get(name)
    generation, flags = config.get("generation_kwargs") or {}, _flags(results)
    counts = results.get("n-samples", {}).get(name)
    return Signature.build(
        name,
        version=(config.get("metadata") or {}).get("version"),
        origin="unknown",
        docs=f"{counts['effective']}/{counts['original']}" if counts else None,
        shots=shots,
        shot_seed=results.get("config", {}).get("fewshot_seed") if shots else None,
        chat=results.get("chat_template") is not None,
        multiturn=results.get("fewshot_as_multiturn"),
        system=results.get("system_instruction"),
        generation=generation,
        protocol_generation={key: generation[key] for key in generation if key not in flags}
        | {"until": ["\n"]},
    )
