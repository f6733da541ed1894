"""Names, numbers and grids as text, which every command's output shares."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from tabulate import tabulate

from ..messages import printable
from ..records.setting import Content, as_word
from ..records.setup import SETTINGS
from ..saved.comparing import differences, has_other_prompts, model_factors
from ..saved.run import SavedRun

Names = str | Sequence[str] | None  # one name or several, as a user may give them


def model_names(
    runs: Sequence[SavedRun], notes: list[str], swept: str | None = None
) -> dict[SavedRun, str]:
    """A model's name, with what tells it from other models of that name.

    In a sweep over `step`, a model's checkpoints are one model, whatever their revisions.
    """
    by_name = defaultdict(list)
    for run in runs:
        name, revision = run.model.name_or_backend, run.model.traits.get("revision")
        # An alias such as "gpt-4o" goes with the dated name that it answered to.
        twins = (other.model.name or name for other in runs if _answer_alike(run, other))
        name = min(twins, key=len, default=name)
        by_name[name.removesuffix(f"@{revision}") if swept == "step" else name].append(run)
    names = {}
    for name, alike in by_name.items():
        unnamed = list(dict.fromkeys(run.source for run in alike if not run.model.name))
        for run, traits in model_factors(alike, swept).items():
            marks = [f"{key}={as_word(value)}" for key, value in traits.items()]
            if asked := sorted({other.model.asked_as or "" for other in alike} - {""}):
                marks.insert(0, f"asked as {' and '.join(asked)}")
            if len(unnamed) > 1 and not run.model.name:
                marks = [f"run {unnamed.index(run.source) + 1}"]
                notes.append(
                    f"{name} ({marks[0]}) is {run.source.where}, which names no model and so has a "
                    "row of its own. Name it with the setting model_name."
                )
            peers = (
                peer for peer in runs if peer.task == run.task and has_other_prompts(run, peer)
            )
            if any("prompts" in differences(run, peer) for peer in peers):
                marks.append(f"prompts={run.setup.prompts}")
            names[run] = f"{name} ({', '.join(marks)})" if marks else name
    return names


def _answer_alike(a: SavedRun, b: SavedRun) -> bool:
    """Unless the user has named them, as for two servers that both say "model.gguf"."""
    answered = a.model.traits.get("answered")
    is_named = a.setup.model_name or b.setup.model_name
    return bool(answered) and answered == b.model.traits.get("answered") and not is_named


def phrases(values: Mapping[str, object]) -> list[str]:
    """As in "budget 256"."""
    return [f"{name} {as_word(value)}" for name, value in values.items()]


def spellings(factor: str, value: object) -> list[str]:
    """The ways to write a value, from the shortest to the fullest."""
    if value is None and factor in SETTINGS:
        return [SETTINGS[factor].unset, "none"]
    if isinstance(value, bool):
        return [as_word(value), str(value).lower(), str(value)]
    if isinstance(value, Content) and value.name.endswith(f"@{value.identity}"):
        name = value.name.rpartition("@")[0]
        return [PurePath(name).stem, name, f"{name}@{value.identity[:4]}", value.name]
    if factor == "model":
        name, bracket, traits = str(value).partition(" (")
        folders = name.rstrip("/").split("/")
        ends = ("/".join(folders[start:]) for start in reversed(range(len(folders))))
        return [*(end + bracket + traits for end in ends), str(value)]
    return [as_word(value)]


def listed(given: str | Sequence[str]) -> list[str]:
    """The names in an option such as `--tasks X,Y`."""
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]


def natural_order(value: object) -> tuple[bool, list[tuple[str, float]]]:
    """A sort key under which 50 precedes 200, also inside a name, and an unset value comes last."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", as_word(value))
    return value is None, [(words, float(number or -1)) for words, number in parts]


TERMINAL_WIDTH = 100
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def figure(value: object, sign: str = "") -> str:
    return f"{value:{sign}.4f}" if isinstance(value, int | float) else "N/A"


def grid(
    rows: list[list[str]],
    headers: Sequence[str],
    text_columns: int,
    markdown: bool = False,
    widths: list[int] | None = None,
) -> str:
    """The first `text_columns` are aligned left, and the rest right."""
    alignment = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    style = "pipe" if markdown else "simple"
    return tabulate(
        rows, headers, style, colalign=alignment, disable_numparse=True, maxcolwidths=widths
    )


def wrapped(text: str, indent: str = "") -> str:
    """A paragraph for the terminal."""
    return textwrap.fill(
        one_line(text), TERMINAL_WIDTH, subsequent_indent=indent, break_on_hyphens=False
    )


def bullets(lines: Sequence[str], markdown: bool) -> str:
    return "\n".join(
        f"- {as_markdown(line)}" if markdown else wrapped(f"- {line}", "  ") for line in lines
    )


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def as_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))
