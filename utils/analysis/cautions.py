"""What must stand beside a score, for a reader who never saw the run's log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..records.findings import Finding
from ..records.setting import UNKNOWN
from ..records.states import STATES
from ..saved.run import SavedRun

_MOST_FOOTNOTES_OF_A_KIND = 2


class Caution(NamedTuple):
    kind: str
    text: str
    share: float = 0.0  # of the questions, for a state


EARLIER_RULE = Caution(
    "earlier_rule", "computed by an earlier rule and not ranked, since the run has no samples"
)


def cautions_of(runs: Sequence[tuple[SavedRun, Sequence[Finding]]]) -> list[Caution]:
    """For one run or several draws of it, each with its findings. A share is their mean."""
    first = runs[0][0]
    fault_marks = dict.fromkeys(run.setup.fault_mark for run, _ in runs)
    found = [Caution("fault", mark) for mark in fault_marks if mark]
    for kind, state in STATES.items():
        own = [finding for _, findings in runs for finding in findings if finding.kind == kind]
        if any(finding.marks_the_score for finding in own):
            share = sum(finding.share for finding in own) / len(runs)
            text = f"{percent(share)} of {state.words}{_lenient(runs) if kind == 'format' else ''}"
            found.append(Caution(kind, text, share))
    if _has_dropped_shots(first) and not any(item.kind == "shots_dropped" for item in found):
        shown = f"{first.reported('shots_shown'):.1f} of {first.setup.shots} few-shot examples"
        found.append(Caution("fewer_shots", f"only {shown} were shown on average"))
    if first.setup.is_partial and (docs := first.setup.docs):
        asked = percent(docs.asked / docs.total)
        found.append(Caution("partial", f"partial run on {asked} of the questions ({docs})"))
    if first.is_outside:
        found.append(Caution("outside", "made outside lm-eval, so its prompt is not vouched for"))
    return found


def _has_dropped_shots(run: SavedRun) -> bool:
    """By its totals, for a run that was saved with no finding on that."""
    shown = run.reported("shots_shown")
    if shown is None or not run.setup.shots:
        return False
    return shown < run.setup.shots * (1 - STATES["shots_dropped"].tolerated)


def _lenient(runs: Sequence[tuple[SavedRun, Sequence[Finding]]]) -> str:
    gap = max(finding.gap or 0.0 for _, findings in runs for finding in findings)
    run = runs[0][0]
    if len(runs) > 1 or (strict := run.reported(run.description.headline)) is None:
        return f" (the lenient score is up to {gap:.3f} higher)"
    return f" (the lenient score is {strict + gap:.3f})"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if 0 < share < 0.0095:
        return f"{100 * share:.1g}%"
    return f"{min(share, 0.99) if share < 1 else share:.0%}"


def as_text(cautions: Iterable[Caution]) -> str:
    return "; ".join(caution.text for caution in cautions)


def summed_up(cautions: Iterable[Caution]) -> dict[Caution, str]:
    """The footnote of each. Many shares of one state become one range."""
    by_kind = defaultdict(list)
    for caution in dict.fromkeys(cautions):
        by_kind[caution.kind].append(caution)
    texts = {}
    for kind, own in by_kind.items():
        texts.update({caution: caution.text for caution in own})
        if kind in STATES and len({caution.text for caution in own}) > _MOST_FOOTNOTES_OF_A_KIND:
            ends = (percent(end(caution.share for caution in own)) for end in (min, max))
            texts |= dict.fromkeys(
                own, f"{' to '.join(dict.fromkeys(ends))} of {STATES[kind].words}"
            )
    return texts


ANSWER_TYPE_NOTE = (
    "An answer type is the one that all annotators gave. The authors' answer_f1_<type> groups by "
    "the best-matching reference instead, and so has other figures."
)


def doubts(run: SavedRun) -> Iterator[str]:
    if run.may_be_partial:
        yield (
            f"{run.source.where} may be partial: its lm-eval does not record the use of --samples."
        )
    # lm-eval's own tasks are never fitted to a window, and report no `trimmed`.
    if run.setup.backend_cuts is UNKNOWN and "trimmed" in run.totals:
        yield f"It is not known whether {run.model}'s backend cut any prompt."
    if run.setup.forced:
        yield f"{run.model}'s backend overrode the protocol: {run.setup.forced}."
