"""What a reader must know before trusting a comparison."""

from collections.abc import Iterator, Sequence

from ...protocols.scoring import Metric
from ...records.setting import UNKNOWN
from ...runs.pairing import count_questions
from ...runs.run import Run
from ..cautions import as_text, cautions_of
from ..notes import doubts

_FEW_CLUSTERS = 20
_SMALL_PART = 0.5


def size_notes(
    unit: str, metric: Metric | None, shared: int, counted: int, clusters: int, varies: bool
) -> Iterator[str]:
    if not shared:
        yield "No shared questions, so there is nothing to subtract."
    if counted < shared:
        reason = metric.why_uncounted if metric else Metric.why_uncounted
        yield f"{shared - counted} shared questions do not count: {reason}."
    if clusters == 1:
        yield f"Too few clusters for an interval: the shared questions are from one {unit}."
    elif not varies:
        yield f"The difference does not vary between {unit}s, so no interval can be estimated."
    elif 1 < clusters < _FEW_CLUSTERS:
        yield f"An interval that rests on fewer than {_FEW_CLUSTERS} {unit}s may be too narrow."


def overlap_notes(
    a: Run, b: Run, shared: int, present: set[str], names: Sequence[str]
) -> Iterator[str]:
    """Whether the shared questions can stand for the two tasks."""
    shares = {side: shared / count_questions(side) for side in (a, b)}
    kinds = dict.fromkeys(side.description.asks_only for side in (a, b))
    is_selected = len(kinds) > 1 and min(shares.values()) < 1
    if shared and (is_selected or min(shares.values()) < _SMALL_PART):
        note = (
            f"The shared questions are {shares[a]:.0%} of {names[0]}'s "
            f"and {shares[b]:.0%} of {names[1]}'s"
        )
        if is_selected:
            note += f", and unusual: each has {' and '.join(filter(None, kinds))}"
        yield f"{note}."
    cover = a.description.covered_by or b.description.covered_by
    if cover and cover not in present and a.task != b.task and max(shares.values()) < 1:
        yield f"Add {cover} to the run: it asks every question of both sides."


def protocol_notes(a: Run, b: Run) -> Iterator[str]:
    first, second = a.description, b.description
    keys = sorted(first.parts | second.parts)
    changed = [key for key in keys if first.parts.get(key) != second.parts.get(key)]
    if changed and (a.task == b.task or first.parent or second.parent):
        yield f"The definitions differ in {', '.join(changed)}."
    if "process_results" in changed and not (first.packs_scorer and second.packs_scorer):
        yield "Each side has the values that its own scorer logged, which may be another formula."
    templates = [side.setup.template for side in (a, b)]
    if all(templates) and templates[0] != templates[1]:
        yield f"The chat templates differ ({templates[0]}, {templates[1]}), as the models do."
    if a.setup.origin is b.setup.origin is UNKNOWN:
        yield "Both are stock runs, so Answer-F1 has only the annotations that they logged."


def run_notes(run: Run) -> Iterator[str]:
    origin = run.setup.origin
    if origin is UNKNOWN:
        yield "A stock qasper run records no data hash, so its data cannot be verified."
    elif origin != "official":
        yield f"On {origin} data: these are not benchmark scores."
    if run.setup.is_partial:
        cause = "some have no reply" if run.is_outside else "--limit or --samples"
        yield f"Some tasks ran on a part of their questions ({cause})."
    if cautions := [item for item in cautions_of([(run, run.findings)]) if item.kind != "partial"]:
        window = (
            f" (window {run.setup.window})"
            if any(item.kind == "trimmed" for item in cautions)
            else ""
        )
        yield f"Caution for {run.task}, {run.model.name_or_backend}{window}: {as_text(cautions)}."
    yield from doubts(run)
