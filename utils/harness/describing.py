"""Describe the task that a YAML defines, and tell whether it is a variant of one of the pack's."""

from ..metrics.statistics import mean
from ..records.definition import definition_parts, packs_name
from ..records.description import Description
from .yaml_files import Config, original_of


def describe(config: Config, own_history: bool, corpus: str, scores: list[str]) -> Description:
    """`scores` are the scorer's metrics that the task reports, the headline first."""
    original = original_of(config)
    base_name = config.get("defines", config["task"])
    aggregations = {entry["metric"]: entry["aggregation"] for entry in config["metric_list"]}
    # The pack's hooks count by name, so the version that counts is the one that vouches for them.
    version = original["metadata"].get("version", config["metadata"].get("version"))
    parts = definition_parts(
        config,
        version=version,
        cluster=config["cluster"],
        own_history=own_history,
        metric_list={name: hook for name, hook in aggregations.items() if not packs_name(hook)},
    )

    is_renamed = config["task"] != base_name
    is_changed = "task" in original and parts != _parts_of_original(original)
    is_variant = is_renamed or is_changed
    compare_with = config.get("compare_with", [])
    shows = original["metadata"].get("shows", base_name)
    if is_variant:
        compare_with = [base_name, *compare_with]
        shows = f"a variant of {base_name}"

    filters = config.get("filter_list")
    return Description(
        corpus=corpus,
        cluster=config["cluster"],
        headline=scores[0],
        averaged=[metric for metric in scores if aggregations[metric] is mean],
        scorer=packs_name(config["process_results"]),
        shows=_own_words(config, "shows") or shows,
        parts=parts,
        parent=base_name if is_variant else None,
        label=config.get("label"),
        compare_with=list(dict.fromkeys(compare_with)),
        covered_by=config.get("covered_by"),
        asks_only=None if is_variant else config.get("asks_only"),
        takes_context=bool(config.get("takes_context")),
        filter=filters[0]["name"] if filters else "none",
    )


def protocol_text(config: Config, parent: str | None) -> str | None:
    """What the results file says of the protocol. A variant must not claim its parent's."""
    own = _own_words(config, "protocol")
    if own:
        return own
    if parent:
        return f"A variant of {parent}. Its scores are not that task's."
    of_original: str | None = original_of(config)["metadata"].get("protocol")
    return of_original


def _parts_of_original(original: Config) -> dict[str, str]:
    metadata = original["metadata"]
    return definition_parts(
        original,
        version=metadata.get("version"),
        cluster=original.get("cluster"),
        own_history=metadata.get("own_history"),
    )


def _own_words(config: Config, key: str) -> str | None:
    """The text under this key of the metadata, unless it is only a copy of the original's."""
    words = config["metadata"].get(key)
    if words is None or words == original_of(config)["metadata"].get(key):
        return None
    return str(words)
