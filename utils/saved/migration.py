"""Bring a saved run to today's format as it is read. No other module knows of earlier ones.

Format 0 stands for lm-eval's own `qasper` tasks, run without the pack. Each format passes through
the step of every later one. This is a record of what was released, so it must not follow the YAMLs.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from ..data.corpora import QASPER
from ..data.fields import Record
from ..data.sources import read_split
from ..messages import SeekqaError
from ..metrics.answer import opened_by
from ..protocols.contexts import evidence_recall
from ..protocols.qasper import group_fields
from ..records import description
from ..records.definition import definition_parts
from ..records.description import RUN_FORMAT, Description
from ..records.findings import Finding
from ..records.hashing import digest
from ..records.question import trimmed_range
from ..records.reply import DOC_KEY
from ..records.setting import UNKNOWN, Share
from ..records.setup import OUTSIDE, UNKNOWN_OUTSIDE, Setup
from ..records.signature import (
    chat_mode,
    generation_overrides,
    joined_seeds,
    parse_signature,
    signature,
)
from ..records.states import CUT_OFF
from .files import NoSamplesError, logged_prompt, logged_reply, model_args, task_metadata

Saved = Mapping[str, Any]

_RECALL = "evidence_recall"
# lm-eval saves a hook's source. These are the hashes of the pack's in format 1.
_HOOKS = {
    "165f3f21": "load_papers", "08069fc9": "load_dialogues", "6eb34027": "load_helm_dialogues",
    "234aeb26": "cut_at_evidence", "ab7a8c94": "whole_paper", "b411d821": "abstract_only",
    "703692e7": "one_turn_each", "ad724632": "every_turn", "ab0c825c": "helm_turns",
    "c43a1ffb": "score_qasper", "a326811e": "score_quac", "9b6a08c0": "score_quac_official",
    "c2fb1cf3": "score_helm", "a74698fd": "mean", "4e281c28": "heq_d", "9c2f8072": "heq_d_stderr",
}  # fmt: skip
# Its scorers, each with its metrics, stop strings and reply length.
_SCORERS = {
    "score_qasper": ("f1 em opencompass_acc", [], 50),
    "score_quac": ("f1 em", ["\nQuestion:"], 100),
    "score_quac_official": ("official_f1 heq_q unfiltered_f1 f1", ["\nQuestion:"], 100),
    "score_helm": ("helm_f1 helm_em helm_quasi_em", ["\n"], 100),
}
# Its tasks, each with its definition, docs, scorer and what it shows.
_CUT = "the paper from its first gold evidence on"
_CHAT, _TURNS = f"{_CUT}, in chat wording", "every turn, with its history"
_HELM = "HELM's drawn turn, without the turn before it"
_TASKS = {
    "qaspercut": ("d36991f8bca7", "cut_at_evidence", "score_qasper", _CUT),
    "qaspercut_chat": ("cc673e5602a4", "cut_at_evidence", "score_qasper", _CHAT),
    "qaspercut_uncut": ("c4d0f55a870a", "whole_paper", "score_qasper", "the whole paper"),
    "qaspercut_abstract": ("7ed0056d8db0", "abstract_only", "score_qasper", "title and abstract"),
    "quac": ("c002cc9b057b", "one_turn_each", "score_quac", "one drawn turn, with its history"),
    "quac_all_turns": ("08b10d1b82ce", "every_turn", "score_quac_official", _TURNS),
    "quac_helm": ("189219dfa3be", "helm_turns", "score_helm", _HELM),
}


def todays_metadata(
    task: str, results: Saved, where: str, samples: Callable[[], Iterable[Record]]
) -> Saved | None:
    """What today's release would have saved of the task. None if it is no QASPER or QuAC task."""
    saved, config = task_metadata(results, task), results["configs"][task]
    found = saved.get("run_format", 0)
    if found == RUN_FORMAT or not (found or task in description.STOCK_TASKS):
        return saved if found else None
    if found not in range(RUN_FORMAT):
        raise SeekqaError(
            f"{where} has run_format {found!r}, which this seekqa does not know. "
            "Upgrade seekqa, or use the file as lm-eval wrote it."
        )
    signed = re.sub(r"\|unhashed:[^|]*", "", saved.get("signature", ""))
    setup = parse_signature(signed) if found else _stock_setup(task, results)
    if found <= 1:
        about = (
            description.of_stock_task(task, config)
            if task in description.STOCK_TASKS
            else _format_1_task(task, results)
        )
        setup = _with_model_args(replace(setup, definition=about.definition), results)
    else:
        about = Description(**{k: v for k, v in saved["description"].items() if k != "place"})
    if found <= 2:
        about, setup = _from_format_2(task, about, setup, results)
    if found <= 3:
        setup = _from_format_3(task, setup, results)
    setup, may_be_partial = _with_doc_choice(setup, saved, results, samples)
    has_findings = saved.get("findings") is not None
    findings = _findings_in_totals(results["results"].get(task) or {}, about, setup)
    if has_findings:  # format 3 left trimmed contexts out of its own
        trimmed = [finding for finding in findings if finding["kind"] == "trimmed" and found == 3]
        findings = [*saved["findings"], *trimmed]
    return {
        **saved,
        "description": asdict(about),
        "signature": signature(task, setup),
        "signed_as": saved.get("signature"),
        "doc_choice": setup.doc_choice,
        "may_be_partial": may_be_partial,
        "findings": findings,
        "are_findings_partial": not has_findings,
        "outdated_metrics": [_RECALL] if found == 3 else [],
    }


def todays_samples(
    task: str, results: Saved, setup: Setup, rows: Iterable[Record]
) -> Iterator[Record]:
    """Up to format 3, a sample has only its reply's text, and its recall counts runs of words."""
    saved = task_metadata(results, task)
    if (found := saved.get("run_format", 0)) > 3:
        yield from rows
        return
    # lm-eval saved a failed request as it did an empty reply.
    kinds = [finding.get("kind") for finding in saved.get("findings") or []]
    may_hide_failures = _uses_an_api(results) or "failed" in kinds
    if setup.made_by == OUTSIDE:  # its recall counts only if every row had a context
        rows = list(rows)
    has_recall = setup.made_by != OUTSIDE or all(_RECALL in row.fields for row in rows)
    lacks_groups = found in (1, 2) and setup.location and task not in description.STOCK_TASKS
    groups = _groups_from_data(setup) if lacks_groups else {}
    for row in rows:
        row.fields["doc"] = groups.get(row.child("doc").fields.get("id"), {}) | row.fields["doc"]
        fields, doc, prompt = row.fields, row.child("doc").fields, logged_prompt(row)
        reply = "" if task == "qasper_bool" else logged_reply(row)
        if fields.get("failed", may_hide_failures and not reply and task != "qasper_bool"):
            doc[DOC_KEY] = {"error": "not recorded; the reply came back empty"}
        if (end := opened_by(prompt)) and not (CUT_OFF in fields or setup.think_end_token):
            fields[CUT_OFF] = float(bool(reply) and end not in reply)
            fields["metrics"] = [*fields.get("metrics", []), CUT_OFF]
        if fields.get(_RECALL) is not None:
            shown = row.child("doc").text("context")
            if fields.get("trimmed") and shown not in prompt:
                start, stop = trimmed_range(shown, prompt, setup.trim)
                shown = shown[:start] + shown[stop:]
            # A variant's prompt may leave the context out. An outside run has no prompt.
            recall = evidence_recall(doc, shown if shown in prompt or not prompt else prompt)
            fields[_RECALL] = recall if has_recall and found == 3 else None
        yield row


def _groups_from_data(setup: Setup) -> dict[Any, Any]:
    """Empty unless the QASPER file that the run read is still there, unchanged."""
    with suppress(SeekqaError):
        location = "sample" if setup.origin == "sample" else setup.location
        loaded = read_split(QASPER, str(setup.split), str(location))
        if loaded.file.sha256.startswith(str(setup.data)):
            return dict(pair for paper in loaded.records for pair in group_fields(paper).items())
    return {}


def _stock_setup(name: str, results: Saved) -> Setup:
    generation, flags = results["configs"][name].get("generation_kwargs") or {}, _flags(results)
    protocol = {
        key: generation[key] for key in generation if key not in (flags.get("gen_kwargs") or {})
    }
    version = task_metadata(results, name).get("version")
    shots = results.get("n-shot", {}).get(name)
    counts, template = results.get("n-samples", {}).get(name), results.get("chat_template")
    return Setup(
        version=None if version is None else str(version),
        **dict.fromkeys(["data", "train", "origin"], UNKNOWN),
        docs=Share(counts["effective"], counts["original"]) if counts else UNKNOWN,
        stop_seed=None,
        shots=shots,
        shot_seed=flags.get("fewshot_seed") if shots else None,
        trim="none",
        chat=chat_mode(template is not None, results.get("fewshot_as_multiturn"), shots),
        system=digest(results.get("system_instruction")),
        max_gen_toks=generation.get("max_gen_toks"),
        gen_overrides=generation_overrides(generation, protocol | {"until": ["\n"]}),
    )


def _format_1_task(name: str, results: Saved) -> Description:
    """Format 1 holds no description, so it follows from the config that lm-eval saved."""

    def named(source: object) -> Any:
        return _HOOKS.get(digest(source) or "", source)

    config = dict(results["configs"][name])
    config |= {
        key: named(config.get(key)) for key in ("custom_dataset", "process_docs", "process_results")
    }
    is_qasper = any(key.startswith("answer_visible,") for key in results["results"][name])
    main, cluster = ("qaspercut", "paper_id") if is_qasper else ("quac", "dialogue_id")
    alike = (key for key, (_, docs, *_) in _TASKS.items() if docs == config["process_docs"])
    parent = name if name in _TASKS else next(alike, main)
    definition, _, scorer, shows = _TASKS[parent]
    metrics, until, length = _SCORERS[scorer]

    listed = {entry["metric"]: named(entry.get("aggregation")) for entry in config["metric_list"]}
    if "bypass" in listed:  # --predict_only replaced the scorer and the metrics
        config["process_results"], listed = scorer, dict.fromkeys(metrics.split(), "mean")
    # The saved generation arguments have --gen_kwargs in them.
    flagged = set(_flags(results).get("gen_kwargs") or {})
    flagged |= {"max_gen_toks" for key in flagged if re.fullmatch(r"max_\w*tokens", key)}
    protocol = {"until": until, "max_gen_toks": length, "do_sample": False, "temperature": 0}
    generation = {
        key: value for key, value in config["generation_kwargs"].items() if key not in flagged
    }
    config["generation_kwargs"] = generation | {key: protocol[key] for key in flagged & {*protocol}}
    shots = config["fewshot_config"] = dict(config.get("fewshot_config") or {})
    if function := re.match(r"<function (\w+) at", str(shots.get("process_docs"))):
        shots["process_docs"] = function[1]

    own = {key: value for key, value in listed.items() if value not in _HOOKS.values()}
    parts = definition_parts(config, version=1, cluster=cluster, metric_list=own)
    is_variant = name != parent or digest(parts, 12) != definition
    no_means = {*own, "trimmed", "answer_visible", "shots_shown", "heq_d", "heq_d_stderr"}
    averaged = [key for key in listed if key not in no_means]
    return Description(
        corpus="qasper" if is_qasper else "quac",
        cluster=cluster,
        headline=next(iter(averaged or listed)),
        averaged=averaged,
        scorer=config["process_results"] if config["process_results"] in _SCORERS else None,
        shows=f"a variant of {parent}" if is_variant else shows,
        parts=parts,
        parent=parent if is_variant else None,
        label="not lm-eval's qasper protocol" if is_qasper else None,
        compare_with=list(dict.fromkeys([parent, main])),
        covered_by="qasper_full" if is_qasper else "quac_all_turns",
        asks_only="an extractive answer" if is_qasper and not is_variant else None,
        filter=config["filter_list"][0]["name"] if config.get("filter_list") else "none",
    )


def _with_model_args(setup: Setup, results: Saved) -> Setup:
    """Add the fields that neither stock lm-eval nor format 1 signed."""
    args = model_args(results)
    arguments = dict(given) if isinstance(given := args.get("chat_template_args"), dict) else {}
    thinking = arguments.pop("enable_thinking", args.get("enable_thinking"))
    if setup.chat != "no":
        setup = replace(
            setup,
            enable_thinking=None if thinking is None else str(thinking).lower() == "true",
            template_args=digest(arguments),
            template=digest(results.get("chat_template")),
        )
    return replace(
        setup,
        split="validation",  # the only one that they could score
        backend_cuts="unverified" if setup.window and setup.trim != "none" else UNKNOWN,
        think_end_token=digest(args.get("think_end_token")),
    )


def _from_format_2(
    task: str, about: Description, setup: Setup, results: Saved
) -> tuple[Description, Setup]:
    """It signs no sampling, so that follows from the generation arguments and the backend."""
    about = replace(about, takes_context=(about.parent or task) == "qasper_full")
    if about.scorer == "score_qasper_evidence" and "bypass,none" in results["results"][task]:
        # Today's scorer will score its replies, so it is a run of that scorer's version.
        about = replace(about, parts=about.parts | definition_parts({}, version=2))
        setup = replace(setup, version="2", definition=about.definition)
    generation, flags = results["configs"][task].get("generation_kwargs") or {}, _flags(results)
    forced = re.search(r"temperature=([\d.]+)", setup.forced or "")
    is_warm = float(forced[1]) if forced else generation.get("temperature")
    is_hf, backend = "model_sha" in flags, flags.get("model")
    samples = (
        generation.get("do_sample") is not False or _uses_an_api(results) or backend == "sglang"
    )
    if not is_warm or (not samples and (is_hf or backend in ("vllm", "trtllm"))):
        return about, setup
    seeds = [generation.get("seed"), model_args(results).get("seed")]
    seeds += [flags.get(f"{name}_seed") for name in ("random", "numpy", "torch")]
    seed = joined_seeds(seeds[-1:] if is_hf else seeds)
    return about, replace(setup, sampling=samples or UNKNOWN, sampling_seed=seed)


def _from_format_3(task: str, setup: Setup, results: Saved) -> Setup:
    """Its signature spells "unknown" as "none", and leaves out transformers' default `top_k`."""
    given = f"{setup.forced} {[*(results['configs'][task].get('generation_kwargs') or {})]}"
    if "model_sha" in _flags(results) and setup.sampling and "top_k" not in given:
        forced = sorted([*filter(None, (setup.forced or "").split(",")), "top_k=50"])
        setup = replace(setup, forced=",".join(forced))
    unknown = {"budget_tokenizer"} if setup.budget else set()
    if setup.made_by == OUTSIDE:  # its user could declare only these, which are signed if declared
        unknown |= UNKNOWN_OUTSIDE - {"context", "budget", "think_end_token"}
    return replace(setup, **dict.fromkeys(unknown, UNKNOWN))


def _with_doc_choice(
    setup: Setup, saved: Saved, results: Saved, samples: Callable[[], Iterable[Record]]
) -> tuple[Setup, bool]:
    """Which docs a run asked, from its flags or samples, and whether that is in doubt."""
    # lm-eval 0.4.9 to 0.4.11 record a --samples run as complete.
    miscounts = re.match(r"0\.4\.(9|10|11)\b", str(results.get("lm_eval_version")))
    if not setup.docs or not (setup.is_partial or miscounts):
        return setup, False
    if setup.is_partial and (saved.get("doc_choice") or _flags(results).get("limit")):
        choice = saved.get("doc_choice") or str(digest([*range(setup.docs.asked)]))
        return replace(setup, doc_choice=choice), False
    with suppress(NoSamplesError):
        numbers = sorted({row.fields.get("doc_id", 0) for row in samples()})
        docs = Share(len(numbers), setup.docs.total)
        choice = "all" if docs.asked == docs.total else str(digest(numbers))
        return replace(setup, docs=docs, doc_choice=choice), False
    choice = f"unknown, of the run at {results.get('date')}" if setup.is_partial else "all"
    return replace(setup, doc_choice=choice), not setup.is_partial


def _findings_in_totals(totals: Saved, about: Description, setup: Setup) -> list[dict[str, Any]]:
    def figure(metric: str) -> float:
        value = totals.get(f"{metric},{about.filter}")
        return value if isinstance(value, int | float) else math.nan

    size = setup.docs.asked if setup.docs else 0
    shares = {"cut_off": figure(CUT_OFF), "empty": figure("empty"), "trimmed": figure("trimmed")}
    found = [
        Finding(kind, round(share * size), size) for kind, share in shares.items() if share > 0
    ]
    if (gap := figure(f"{about.headline}_lenient") - figure(about.headline)) > 0:
        # At least this many replies lost score, since none can lose more than 1.
        found.append(Finding("format", math.ceil(gap * size), size, gap=gap))
    return [asdict(finding) for finding in found if finding.count]


def _flags(results: Saved) -> Saved:
    return results.get("config") or {}


def _uses_an_api(results: Saved) -> bool:
    backend = str(_flags(results).get("model")).lower()
    return "base_url" in model_args(results) or "completion" in backend or "anthropic" in backend
