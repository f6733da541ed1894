"""Read a run of format 2, which signs no sampling. Older runs pass through here too."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...records.description import Description, definition_parts
from ...records.setting import UNKNOWN
from ...records.setup import Setup, joined_seeds
from ..models import model_args, uses_an_api

Results = Mapping[str, Any]


def upgraded(
    task: str, description: Description, setup: Setup, results: Results
) -> tuple[Description, Setup]:
    setup = replace(setup, **_sampling(task, setup, results))
    if (description.parent or task) == "qasper_full":
        description = replace(description, takes_context=True)
    is_unscored = any(key.startswith("bypass,") for key in results["results"][task])
    if is_unscored and (version := description.scoring.version):
        # Today's scorer will score its replies, so it is a run of today's version.
        parts = description.parts | definition_parts({}, version=version)
        description = replace(description, parts=parts)
        setup = replace(setup, version=str(version), definition=description.definition)
    return description, setup


def _sampling(task: str, setup: Setup, results: Results) -> dict[str, Any]:
    """Whether the backend sampled, from the generation arguments and the backend's name."""
    generation = results["configs"][task].get("generation_kwargs") or {}
    flags = results.get("config") or {}
    backend, is_hf = str(flags.get("model")), "model_sha" in flags
    forced = re.search(r"temperature=([\d.]+)", setup.forced or "")
    if not (float(forced[1]) if forced else generation.get("temperature")):
        return {}
    sampling = True
    if generation.get("do_sample") is False and not (uses_an_api(results) or backend == "sglang"):
        if is_hf or backend in ("vllm", "trtllm"):
            return {}
        sampling = UNKNOWN
    seeds = [flags.get(f"{name}_seed") for name in ("random", "numpy", "torch")]
    own = [generation.get("seed"), model_args(results).get("seed")]
    return {
        "sampling": sampling,
        "sampling_seed": joined_seeds(seeds[-1:] if is_hf else own + seeds),
    }
