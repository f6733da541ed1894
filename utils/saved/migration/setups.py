"""What each earlier format left out of its signature, taken from the rest of its results file."""

import re
from dataclasses import replace

from ...records.definition import definition_parts
from ...records.description import Description
from ...records.hashing import digest
from ...records.setting import UNKNOWN, Share
from ...records.setup import OUTSIDE, UNKNOWN_OUTSIDE, Setup
from ...records.signature import chat_mode, generation_overrides, joined_seeds
from ..files import Saved, flags_of, model_args, task_metadata

# In format 3, these were all that a user could declare of outside replies.
_DECLARED_IN_FORMAT_3 = {"context", "budget", "think_end_token"}
_TRANSFORMERS_TOP_K = "top_k=50"  # which it applies whenever it samples


def of_stock_run(task: str, results: Saved) -> Setup:
    """The setup of one of lm-eval's own tasks that was run without the pack."""
    flags = flags_of(results)
    generation = _generation(task, results)
    flagged = flags.get("gen_kwargs") or {}
    protocol = {key: value for key, value in generation.items() if key not in flagged}
    version = task_metadata(results, task).get("version")
    shots = results.get("n-shot", {}).get(task)
    counts = results.get("n-samples", {}).get(task)
    has_template = results.get("chat_template") is not None
    return Setup(
        version=None if version is None else str(version),
        data=UNKNOWN,
        train=UNKNOWN,
        origin=UNKNOWN,
        docs=Share(counts["effective"], counts["original"]) if counts else UNKNOWN,
        stop_seed=None,
        shots=shots,
        shot_seed=flags.get("fewshot_seed") if shots else None,
        trim="none",
        chat=chat_mode(has_template, results.get("fewshot_as_multiturn"), shots),
        system=digest(results.get("system_instruction")),
        max_gen_toks=generation.get("max_gen_toks"),
        gen_overrides=generation_overrides(generation, protocol | {"until": ["\n"]}),
    )


def from_format_1(setup: Setup, results: Saved) -> Setup:
    """Add the fields that neither stock lm-eval nor format 1 signed. Most are model args."""
    args = model_args(results)
    if setup.chat != "no":
        given = args.get("chat_template_args")
        template_args = dict(given) if isinstance(given, dict) else {}
        thinking = template_args.pop("enable_thinking", args.get("enable_thinking"))
        setup = replace(
            setup,
            enable_thinking=None if thinking is None else str(thinking).lower() == "true",
            template_args=digest(template_args),
            template=digest(results.get("chat_template")),
        )
    was_fitted = setup.window and setup.trim != "none"
    return replace(
        setup,
        split="validation",  # the only one that they could score
        backend_cuts="unverified" if was_fitted else UNKNOWN,
        think_end_token=digest(args.get("think_end_token")),
    )


def from_format_2(
    task: str, description: Description, setup: Setup, results: Saved
) -> tuple[Description, Setup]:
    """Add what format 2 did not save: `takes_context`, and whether the backend sampled."""
    takes_context = (description.parent or task) == "qasper_full"
    description = replace(description, takes_context=takes_context)
    is_unscored = "bypass,none" in results["results"].get(task, {})  # after --predict_only
    if is_unscored and description.scorer == "score_qasper_evidence":
        # Today's scorer will score its replies, so it is a run of that scorer's version.
        parts = description.parts | definition_parts({}, version=2)
        description = replace(description, parts=parts)
        setup = replace(setup, version="2", definition=description.definition)
    return description, _with_sampling(setup, _generation(task, results), results)


def _with_sampling(setup: Setup, generation: Saved, results: Saved) -> Setup:
    """The setup with `sampling` and its seed, as inferred from the backend and its arguments."""
    forced = re.search(r"temperature=([\d.]+)", setup.forced or "")
    temperature = float(forced[1]) if forced else generation.get("temperature")
    if not temperature:
        return setup

    flags = flags_of(results)
    backend = flags.get("model")
    ignores_do_sample = uses_an_api(results) or backend == "sglang"
    surely_samples = ignores_do_sample or generation.get("do_sample") is not False
    obeys_do_sample = _is_hf(results) or backend in ("vllm", "trtllm")
    if obeys_do_sample and not surely_samples:
        return setup

    seeds = [flags.get("torch_seed")]
    if not _is_hf(results):
        others = [generation.get("seed"), model_args(results).get("seed")]
        seeds = [*others, flags.get("random_seed"), flags.get("numpy_seed"), *seeds]
    return replace(setup, sampling=surely_samples or UNKNOWN, sampling_seed=joined_seeds(seeds))


def from_format_3(task: str, setup: Setup, results: Saved) -> Setup:
    """Add what no format up to 3 signed: transformers' default `top_k`, and what is unknown."""
    forced = setup.forced.split(",") if setup.forced else []
    is_top_k_forced = any(pair.startswith("top_k=") for pair in forced)
    has_top_k = is_top_k_forced or "top_k" in _generation(task, results)
    if _is_hf(results) and setup.sampling and not has_top_k:
        setup = replace(setup, forced=",".join(sorted([*forced, _TRANSFORMERS_TOP_K])))

    unknown = set()
    if setup.budget:
        unknown.add("budget_tokenizer")
    if setup.made_by == OUTSIDE:
        unknown |= UNKNOWN_OUTSIDE - _DECLARED_IN_FORMAT_3
    return replace(setup, **dict.fromkeys(unknown, UNKNOWN))


def _generation(task: str, results: Saved) -> Saved:
    """The task's generation arguments, into which lm-eval has written any --gen_kwargs."""
    return results["configs"][task].get("generation_kwargs") or {}


def _is_hf(results: Saved) -> bool:
    return "model_sha" in flags_of(results)


def uses_an_api(results: Saved) -> bool:
    backend = str(flags_of(results).get("model")).lower()
    return "base_url" in model_args(results) or "completion" in backend or "anthropic" in backend
