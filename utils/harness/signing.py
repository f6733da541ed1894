"""Sign a task's run, and say what lm-eval saves of it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ..backends.base import PLAIN_DECODING, Generation
from ..records.credentials import server_in
from ..records.description import RUN_FORMAT, Description, digest
from ..records.setting import UNKNOWN, Content, as_word
from ..records.setup import Setup, Share, generation_settings, signature
from ..records.states import REPLY_RULES
from .asking import Exchange
from .definition import Config, Definition
from .docs import Splits


def measured_fields(
    definition: Definition,
    description: Description,
    splits: Splits,
    rows: Sequence[int],
    total: int,
) -> dict[str, Any]:
    """The setup's fields for the task, its data and the `rows` of it that are asked."""
    files = {
        split: Content(file.records_sha256, file.sha256[:12])
        for split, file in splits.files.items()
    }
    return {
        "version": str(definition.metadata.get("version", "Yaml")),  # lm-eval's word for none
        "definition": description.definition,
        "unhashed": "+".join(description.unhashed_parts) or None,
        "split": definition.split,
        "data": files.pop(definition.split),
        "train": next(iter(files.values()), None),
        "origin": splits.origin,
        "docs": Share(len(rows), total),
        "doc_choice": "all" if len(rows) == total else digest(sorted(rows)),
    }


def model_fields(
    exchange: Exchange, protocol_generation: Generation, options: dict[str, Any]
) -> dict[str, Any]:
    """The setup's fields for how the model is asked, given `build_all_requests`' options."""
    generation, chat = exchange.generation, bool(options.get("apply_chat_template"))
    sampling = exchange.sampling
    if forced := exchange.backend.forced(generation) if generation else {}:
        said = ", ".join(
            f"no {key}" if value is None else f"{key}={value}"
            for key, value in sorted(forced.items())
        )
        exchange.backend.warn(
            f"The backend decodes with {said}, whatever the task asks. The signature's "
            "`forced` records it, and such scores are of another protocol."
        )
    in_force = {
        key: value
        for key, value in generation.items()
        if key not in forced
        and PLAIN_DECODING.get(key, ...) != value
        and not (key == "seed" and sampling)
    }
    return {
        "system": digest(options.get("system_instruction")),
        **generation_settings(in_force, protocol_generation),
        "forced": ",".join(f"{key}={as_word(forced[key])}" for key in sorted(forced)) or None,
        "sampling": sampling and (sampling.is_certain or UNKNOWN),
        "sampling_seed": sampling and sampling.seed,
        "bos": _odd_bos(exchange, options),
        **exchange.backend.reasoning(chat),
    }


def _bos_tokens(exchange: Exchange, options: dict[str, Any]) -> tuple[int, int] | None:
    """How many BOS tokens open each prompt, and how many the tokenizer alone would put there."""
    template = options.get("chat_template") if options.get("apply_chat_template") else None
    prompt = template([{"role": "user", "content": "?"}]) if template else "?"
    return exchange.backend.bos_tokens(prompt) if isinstance(prompt, str) else None


def _odd_bos(exchange: Exchange, options: dict[str, Any]) -> int | None:
    sent, usual = _bos_tokens(exchange, options) or (0, 0)
    if sent == usual:
        return None
    exchange.backend.warn(
        f"The backend opens each prompt with {sent} BOS tokens, where the tokenizer would put "
        f"{usual}. That can lower scores, and the signature's `bos` records it. Set "
        f"add_bos_token={sent < usual} in --model_args."
    )
    return sent


def saved_metadata(
    task: str,
    setup: Setup,
    description: Description,
    splits: Splits,
    rows: Sequence[int],
    model: str | None,
) -> Config:
    return {
        "signature": signature(task, setup),
        "run_format": RUN_FORMAT,
        "reply_rules": REPLY_RULES,
        "description": asdict(description),
        "model": model,
        "official": splits.origin == "official",
        "data_files": {split: asdict(file) for split, file in splits.files.items()},
        "doc_choice": digest(sorted(rows)),
    }


def backend_metadata(exchange: Exchange, options: dict[str, Any]) -> Config:
    """What lm-eval does not save of a model that it is given as an object."""
    backend = exchange.backend
    return {
        "backend_model": backend.model_name(),
        "server": server_in({"base_url": backend.is_api and getattr(backend.lm, "base_url", None)}),
        "bos_tokens": next(iter(_bos_tokens(exchange, options) or ()), None),
    }


def alias(definition: Definition, description: Description, setup: Setup) -> str:
    """The task's name in lm-eval's table. That gets pasted into papers, so it has the marks."""
    marks = [
        f"({description.remarks})" if description.remarks else "",
        f"[{setup.label}]" if setup.label else "",
        "" if definition.split == "validation" else f"[{definition.split} split]",
        "" if setup.origin == "official" else f"[{setup.origin} data]",
    ]
    return " ".join(filter(None, [definition.yaml.get("task_alias") or definition.name, *marks]))
