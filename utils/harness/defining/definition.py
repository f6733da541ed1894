"""A task's YAML together with the run's settings, and the description that follows from them."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...data.corpora import Corpus
from ...messages import log
from ...metrics.aggregate import mean
from ...protocols.scoring import scoring_of
from ...records.description import Description, definition_parts
from ...records.hashing import packs_name
from ...records.model_names import SAVED_MODEL_ARGS, without_credentials
from ...records.setup import NAMES_BY_KEY, Setup, likely_typos
from .base import Base, base_of, included_metadata

Config = dict[str, Any]

# These stand at the top level of a YAML, where `include` passes each key on by itself.
OWN_KEYS = (
    "class", "defines", "parent", "cluster", "label", "compare_with", "covered_by", "asks_only",
    "visible", "format_advice", "takes_context",
)  # fmt: skip
_NOT_INHERITED = ("protocol", "shows")  # they are true of one task only
# lm-eval merges the model args, API keys too, into the metadata, and saves that with the results.
_SAVED_METADATA = {"version", "protocol", "config_source", *NAMES_BY_KEY}


@dataclass(frozen=True)
class Definition:
    yaml: Config  # every key but `metadata`
    metadata: Config  # the YAML's, then the model args, then --metadata
    setup: Setup  # as the user asked for it
    base: Base

    @classmethod
    def read(cls, config: Config) -> "Definition":
        base = base_of(config)
        metadata = _full_metadata(config.get("metadata") or {}, base)
        if "version" in metadata:
            metadata["version"] = _current_version(metadata["version"], config)
        for warning in likely_typos(metadata):
            log.warning(warning)
        yaml = deepcopy({key: config[key] for key in config if key != "metadata"})
        yaml.setdefault("takes_context", base.takes_context)
        return cls(yaml, metadata, Setup.from_metadata(metadata), base)

    @property
    def name(self) -> str:
        return str(self.yaml["task"])

    @property
    def split_key(self) -> str:
        return "test_split" if self.yaml.get("test_split") else "validation_split"

    @property
    def split(self) -> str:
        return str(self.setup.split or self.yaml.get(self.split_key))

    @property
    def counts_context(self) -> bool:
        """Whether it reports `context_tokens`, which costs a pass of the tokenizer."""
        return bool(self.yaml.get("takes_context") or self.setup.budget)

    def lm_eval_config(self) -> Config:
        config = deepcopy({key: self.yaml[key] for key in self.yaml if key not in OWN_KEYS})
        saved = {key: self.metadata[key] for key in self.metadata if key in _SAVED_METADATA}
        for key in SAVED_MODEL_ARGS:
            if isinstance(value := self.metadata.get(key), str | int):
                saved[key] = without_credentials(value) if isinstance(value, str) else value
        return config | {self.split_key: self.split, "metadata": saved}

    def cluster(self, corpus: Corpus) -> str:
        return str(self.yaml.get("cluster") or f"{corpus.unit}_id")

    def describe(self, corpus: Corpus, scores: list[str]) -> Description:
        """`scores` are the scorer's metrics that the task reports, the headline first."""
        yaml, base, cluster = self.yaml, self.base, self.cluster(corpus)
        aggregations = {entry["metric"]: entry["aggregation"] for entry in yaml["metric_list"]}
        parts = definition_parts(
            yaml,
            version=_current_version(
                base.metadata.get("version", self.metadata.get("version")), yaml
            ),
            cluster=cluster,
            own_history=self.setup.own_history,
            metric_list={name: hook for name, hook in aggregations.items() if not packs_name(hook)},
        )
        itself = Description(
            corpus=corpus.name,
            cluster=cluster,
            headline=scores[0],
            averaged=[name for name in scores if aggregations[name] is mean],
            scorer=packs_name(yaml["process_results"]),
            shows=self._own_words("shows") or base.metadata.get("shows", self.name),
            parts=parts,
            place=base.place,
            label=yaml.get("label"),
            compare_with=yaml.get("compare_with", []),
            covered_by=yaml.get("covered_by"),
            asks_only=yaml.get("asks_only"),
            takes_context=bool(yaml.get("takes_context")),
            filter=yaml["filter_list"][0]["name"] if yaml.get("filter_list") else "none",
        )
        if itself.unhashed_parts:
            log.warning(
                f"{self.name}: the hook in {', '.join(itself.unhashed_parts)} cannot be hashed, so "
                "no two runs of this task count as one protocol. Keep locks, connections and the "
                "like in a global of the hook's file."
            )
        is_changed = base.definitions and itself.definition not in base.definitions
        if self.name == base.name and not is_changed:
            return itself
        return replace(
            itself,
            shows=self._own_words("shows") or f"a variant of {base.name}",
            parent=base.name,
            compare_with=list(dict.fromkeys([base.name, *itself.compare_with])),
            asks_only=None,
        )

    def protocol_text(self, description: Description) -> str | None:
        """What the results file says of the protocol. A variant must not claim its base's."""
        of_variant = f"A variant of {description.parent}. Its scores are not that task's."
        default = of_variant if description.parent else self.base.metadata.get("protocol")
        return self._own_words("protocol") or default

    def _own_words(self, key: str) -> str | None:
        words = self.metadata.get(key)
        return None if words in (None, self.base.metadata.get(key)) else str(words)


def _current_version(stated: Any, config: Config) -> Any:
    """A copy of an older YAML runs today's scorer, so it must not sign the older version."""
    scorers = scoring_of(config.get("process_results")).version
    return max(stated, scorers) if isinstance(stated, int | float) else scorers or stated


def _full_metadata(given: Mapping[str, Any], base: Base) -> Config:
    """A YAML's own `metadata` replaces the whole block that it includes, so put the rest back."""
    source = Path(given.get("config_source", ""))
    # With `--tasks FILE` lm-eval does not say which file it was, and only the base is known.
    inherited = included_metadata(source) if source.is_file() else base.metadata
    return {key: inherited[key] for key in inherited if key not in _NOT_INHERITED} | dict(given)
