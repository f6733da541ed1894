"""The task of the pack that a YAML defines, copies or includes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ... import tasks_path

RELEASED_FILE = Path(__file__).parents[1] / "released.json"


@dataclass(frozen=True)
class Base:
    name: str
    metadata: dict[str, Any]  # as the base's own YAML has it
    definitions: frozenset[str]  # the hashes that are the base itself; empty if any hash is
    place: int  # among its corpus's tasks in tables
    takes_context: bool  # for older copies of its YAML, which do not say


def base_of(config: Mapping[str, Any]) -> Base:
    stated = config.get("parent") or {}  # older YAMLs describe their base in this block
    name = stated.get("name") or config.get("defines") or config["task"]
    released = released_tasks().get(name, {}) if stated or "defines" in config else {}
    hashes = (stated.get("definition"), released.get("definition"))
    own_yaml = next(tasks_path().glob(f"*/{name}.yaml"), None) if released else None
    return Base(
        name=name,
        metadata=dict(stated or (included_metadata(own_yaml) if own_yaml else {})),
        definitions=frozenset(filter(None, hashes)),
        place=stated.get("place", released.get("place", 0)),
        takes_context=released.get("takes_context", False),
    )


@cache
def released_tasks() -> dict[str, Any]:
    return dict(json.loads(RELEASED_FILE.read_bytes())["tasks"])


class _Loader(yaml.SafeLoader):
    """Leaves each `!function` unresolved."""


_Loader.add_constructor("!function", lambda loader, node: None)


def included_metadata(path: Path) -> dict[str, Any]:
    """The metadata of a YAML and of all that it includes, of which lm-eval keeps the last block."""
    config = yaml.load(path.read_bytes(), _Loader)
    includes = config.get("include", [])
    merged: dict[str, Any] = {}
    for name in includes if isinstance(includes, list) else [includes]:
        merged |= included_metadata(path.resolve().parent / name)
    return merged | (config.get("metadata") or {})
