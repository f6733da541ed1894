"""Sign a task's run, and say what lm-eval saves of it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ..description import RUN_FORMAT, Description
from ..messages import log
from ..signature import Signature, digest
from .backends.base import PLAIN_DECODING, Generation
from .definition import Config, Definition
from .exchange import Exchange
from .splits import Splits


def measured_fields(
    definition: Definition, description: Description, splits: Splits, asked: int, total: int
) -> dict[str, Any]:
    """The signature's fields for the task, its data and its questions."""
    files, split = splits.files, definition.split
    return {
        "version": definition.metadata.get("version", "Yaml"),  # lm-eval's word for no version
        "definition": description.definition,
        "split": split,
        "data": files[split].sha256[:12],
        "train": next((files[each].sha256[:12] for each in files if each != split), None),
        "origin": splits.origin,
        "docs": f"{asked}/{total}",
    }


def model_fields(
    exchange: Exchange, protocol_generation: Generation, options: dict[str, Any]
) -> dict[str, Any]:
    """The signature's fields for how the model is asked, given `build_all_requests`' options."""
    generation, chat = exchange.generation, bool(options.get("apply_chat_template"))
    if forced := exchange.backend.forced(generation) if generation else {}:
        said = ", ".join(
            f"no {key}" if value is None else f"{key}={value}"
            for key, value in sorted(forced.items())
        )
        exchange.backend.warn(
            f"The backend decodes with {said}, whatever the task asks. The signature's "
            "`forced` records it, and such scores are of another protocol."
        )
    return {
        "chat": chat,
        "multiturn": options.get("fewshot_as_multiturn"),
        "system": options.get("system_instruction"),
        "generation": {
            key: value
            for key, value in generation.items()
            if key not in forced and PLAIN_DECODING.get(key, ...) != value
        },
        "protocol_generation": protocol_generation,
        "forced": forced,
        **exchange.backend.reasoning(chat),
    }


def saved_metadata(
    signature: Signature,
    description: Description,
    splits: Splits,
    rows: Sequence[int],
    model: str | None,
) -> Config:
    log.info(f"Signature: {signature}")
    return {
        "signature": str(signature),
        "run_format": RUN_FORMAT,
        "description": asdict(description),
        "model": model,
        "official": splits.origin == "official",
        "data_files": {split: asdict(file) for split, file in splits.files.items()},
        "doc_choice": digest(sorted(rows)),
    }


def alias(definition: Definition, description: Description, origin: str) -> str:
    """The task's name in lm-eval's table. That gets pasted into papers, so it has the marks."""
    marks = [
        f"({description.remarks})" if description.remarks else "",
        "" if definition.split == "validation" else f"[{definition.split} split]",
        "" if origin == "official" else f"[{origin} data]",
    ]
    return " ".join(filter(None, [definition.yaml.get("task_alias") or definition.name, *marks]))
