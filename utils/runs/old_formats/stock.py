"""Read a run of lm-eval's own `qasper` tasks that was made without the pack."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...records.description import Description, digest, wording_parts
from ...records.setting import UNKNOWN
from ...records.setup import Setup, Share, chat_mode, generation_settings
from ..models import model_args

Config = Mapping[str, Any]

# Each task's headline, the kind of answer that it asks for, what it shows, and its choices.
TASKS = {
    "qasper_bool": ("f1", "a yes/no answer", "with a choice of yes or no", ["No", "Yes"]),
    "qasper_freeform": ("f1_abstractive", "a free-form answer", "free-form questions", []),
}


def read(name: str, results: Config) -> tuple[Description, Setup]:
    description = describe(name, results["configs"][name])
    return description, completed(_setup(name, results), description, results)


def completed(setup: Setup, description: Description, results: Config) -> Setup:
    """Add the fields that neither stock lm-eval nor format 1 signed, from the model args."""
    args = model_args(results)
    given = args.get("chat_template_args")
    arguments = dict(given) if isinstance(given, dict) else {}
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
        definition=description.definition,
        split="validation",  # the only one that they could score
        backend_cuts="unverified" if setup.window and setup.trim != "none" else UNKNOWN,
        think_end_token=digest(args.get("think_end_token")),
    )


def generation_flags(results: Config) -> Config:
    """What --gen_kwargs gave."""
    return results.get("config", {}).get("gen_kwargs") or {}


def describe(name: str, config: Config) -> Description:
    headline, asks_only, shows, choices = TASKS[name]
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


def _setup(name: str, results: Config) -> Setup:
    config, shots = results["configs"][name], results.get("n-shot", {}).get(name)
    generation, flags = config.get("generation_kwargs") or {}, generation_flags(results)
    protocol = {key: generation[key] for key in generation if key not in flags} | {"until": ["\n"]}
    version, counts = (
        (config.get("metadata") or {}).get("version"),
        results.get("n-samples", {}).get(name),
    )
    has_template = results.get("chat_template") is not None
    return Setup(
        version=None if version is None else str(version),
        data=UNKNOWN,
        train=UNKNOWN,
        origin=UNKNOWN,
        docs=Share(counts["effective"], counts["original"]) if counts else UNKNOWN,
        stop_seed=None,
        shots=shots,
        shot_seed=results.get("config", {}).get("fewshot_seed") if shots else None,
        trim="none",
        chat=chat_mode(has_template, results.get("fewshot_as_multiturn"), shots),
        system=digest(results.get("system_instruction")),
        **generation_settings(generation, protocol),
    )
