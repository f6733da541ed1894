"""What a reader must know to weigh a difference between two runs."""

from collections.abc import Collection, Iterator

from ..protocols.scoring import Metric
from ..records.setting import UNKNOWN
from ..records.setup import OUTSIDE
from ..saved.pairing import count_questions
from ..saved.run import SavedRun
from .cautions import as_text, cautions_of, doubts

_FEW_CLUSTERS = 20
_SMALL_SHARE = 0.5


def uncounted_notes(shared: int, counted: int, formula: Metric | None) -> Iterator[str]:
    """Notes on shared questions that have no score, or on there being none."""
    if not shared:
        yield "No shared questions, so there is nothing to subtract."
    if counted < shared:
        reason = formula.why_uncounted if formula else Metric.why_uncounted
        yield f"{shared - counted} shared questions do not count: {reason}."


def interval_notes(clusters: int, varies: bool, unit: str) -> Iterator[str]:
    """A note if the interval is missing or weak. `unit` is "paper" or "dialogue"."""
    if clusters == 1:
        yield f"Too few clusters for an interval: the shared questions are from one {unit}."
    elif not varies:
        yield f"The difference does not vary between {unit}s, so no interval can be estimated."
    elif 1 < clusters < _FEW_CLUSTERS:
        yield f"An interval that rests on fewer than {_FEW_CLUSTERS} {unit}s may be too narrow."


def overlap_notes(a: SavedRun, b: SavedRun, shared: int, present: Collection[str]) -> Iterator[str]:
    """Notes if the shared questions are too few or too special to stand for the two tasks.

    `present` are all tasks that the user has run.
    """
    share_of_a = shared / count_questions(a)
    share_of_b = shared / count_questions(b)
    smaller_share = min(share_of_a, share_of_b)
    # If the tasks ask different kinds of question, the shared ones are those that are of both.
    kinds = [a.description.asks_only, b.description.asks_only]
    are_unusual = kinds[0] != kinds[1] and smaller_share < 1
    if shared and (are_unusual or smaller_share < _SMALL_SHARE):
        note = f"The shared questions are {share_of_a:.0%} of A's and {share_of_b:.0%} of B's"
        if are_unusual:
            note += f", and unusual: each has {' and '.join(kind for kind in kinds if kind)}"
        yield f"{note}."

    covering_task = a.description.covered_by or b.description.covered_by
    both_ask_more = a.task != b.task and max(share_of_a, share_of_b) < 1
    if both_ask_more and covering_task and covering_task not in present:
        yield f"Add {covering_task} to the run: it asks every question of both sides."


def protocol_notes(a: SavedRun, b: SavedRun) -> Iterator[str]:
    """Notes on differences between the runs that no setting names."""
    first = a.description
    second = b.description
    parts = sorted(first.parts | second.parts)
    changed = [part for part in parts if first.parts.get(part) != second.parts.get(part)]
    if changed and (a.task == b.task or first.parent or second.parent):
        yield f"The definitions differ in {', '.join(changed)}."
    if "process_results" in changed and not (first.packs_scorer and second.packs_scorer):
        yield "Each side has the values that its own scorer logged, which may be another formula."
    templates = (a.setup.template, b.setup.template)
    if all(templates) and templates[0] != templates[1]:
        yield f"The chat templates differ ({templates[0]}, {templates[1]}), as the models do."
    if a.setup.origin is UNKNOWN and b.setup.origin is UNKNOWN:
        yield "Both are stock runs, so Answer-F1 has only the annotations that they logged."


def run_notes(run: SavedRun) -> Iterator[str]:
    """Notes on one run, which hold whatever it is compared with."""
    origin = run.setup.origin
    if origin is UNKNOWN:
        yield "A stock qasper run records no data hash, so its data cannot be verified."
    elif origin != "official":
        yield f"On {origin} data: these are not benchmark scores."
    if run.setup.is_partial:
        yield f"Some tasks ran on a part of their questions ({_why_partial(run)})."

    cautions = [caution for caution in cautions_of(run) if caution.kind != "partial"]
    if cautions:
        subject = f"{run.task}, {run.model.name_or_backend}"
        if any(caution.kind == "trimmed" for caution in cautions):
            subject += f" (window {run.setup.window})"
        yield f"Caution for {subject}: {as_text(cautions)}."
    yield from doubts(run)


def _why_partial(run: SavedRun) -> str:
    if run.setup.clusters:
        return f"clusters={run.setup.clusters}"
    if run.setup.questions:
        return "those that the file of `questions` rewrites"
    return "some have no reply" if run.setup.made_by == OUTSIDE else "--limit or --samples"
