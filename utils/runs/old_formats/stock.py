"""Read a run of lm-eval's own `qasper` tasks that was made without the pack."""

from collections.abc import Mapping
from typing import Any

from ...records.description import Description, wording_parts
from ...records.signature import Signature
from ..models import model_args

Config = Mapping[str, Any]

# Each task's headline, the kind of answer that it asks for, what it shows, and its choices.
TASKS = {
    "qasper_bool": ("f1", "a yes/no answer", "with a choice of yes or no", ["No", "Yes"]),
    "qasper_freeform": ("f1_abstractive", "a free-form answer", "free-form questions", []),
}


def read(name: str, results: Config) -> tuple[Description, Signature]:
    description = describe(name, results["configs"][name])
    return description, completed(_signature(name, results), description, results)


def completed(signature: Signature, description: Description, results: Config) -> Signature:
    """Add the fields that neither stock lm-eval nor format 1 signed, from the model args."""
    args = model_args(results)
    given = args.get("chat_template_args")
    arguments = dict(given) if isinstance(given, dict) else {}
    templated = {
        "enable_thinking": arguments.pop("enable_thinking", args.get("enable_thinking")),
        "template_args": arguments,
        "template": results.get("chat_template"),
    }
    was_fitted = "none" not in (signature["window"], signature["trim"])
    return signature.with_values(
        definition=description.definition,
        split="validation",  # the only one that they could score
        backend_cuts="unverified" if was_fitted else "unknown",
        think_end_token=args.get("think_end_token"),
        **(dict.fromkeys(templated) if signature["chat"] == "no" else templated),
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


def _signature(name: str, results: Config) -> Signature:
    config, shots = results["configs"][name], results.get("n-shot", {}).get(name)
    generation, flags = config.get("generation_kwargs") or {}, generation_flags(results)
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
