"""What must stand beside a score, for a reader who never saw the run's log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..records.findings import Finding
from ..records.setting import UNKNOWN
from ..records.setup import FUNCTION, OUTSIDE
from ..records.states import STATES
from ..saved.run import SavedRun

Draws = Mapping[SavedRun, Sequence[Finding]]  # one run or several that are averaged, with findings

_MOST_FOOTNOTES_OF_A_KIND = 2
_OF_MAKERS = {
    OUTSIDE: "made outside lm-eval, so its prompt is not vouched for",
    FUNCTION: "a custom system, which need not use the task's prompt",
}
ANSWER_TYPE_NOTE = (
    "An answer type is the one that all annotators gave. The authors' answer_f1_<type> groups by "
    "the best-matching reference instead, and so has other figures."
)


class Caution(NamedTuple):
    """One thing to know about a score."""

    kind: str  # a key of `STATES`, or one of this module's own
    text: str
    share: float = 0.0  # for a state, the share of the questions that are in it


EARLIER_RULE = Caution(
    "earlier_rule", "computed by an earlier rule and not ranked, since the run has no samples"
)


def cautions_of(run: SavedRun) -> list[Caution]:
    return cautions_of_draws({run: run.findings})


def cautions_of_draws(draws: Draws) -> list[Caution]:
    """The cautions for the mean score of these runs."""
    first = next(iter(draws))
    if first.is_baseline:
        # A baseline borrows a real run's questions, but not its replies or their faults.
        return list(_of_partial_run(first))
    fault_marks = dict.fromkeys(run.setup.fault_mark for run in draws)
    cautions = [Caution("fault", mark) for mark in fault_marks if mark]
    cautions += _of_states(draws)
    if not any(caution.kind == "shots_dropped" for caution in cautions):
        cautions += _of_dropped_examples(first)
    cautions += _of_partial_run(first)
    if first.is_outside:
        cautions.append(Caution("outside", _OF_MAKERS[first.setup.made_by]))
    return cautions


def _of_states(draws: Draws) -> Iterator[Caution]:
    """A caution for each state that marks any draw's score, with its mean share over the draws."""
    for kind, state in STATES.items():
        findings = [found for of_run in draws.values() for found in of_run if found.kind == kind]
        if not any(finding.marks_the_score for finding in findings):
            continue
        share = sum(finding.share for finding in findings) / len(draws)
        text = f"{percent(share)} of {state.words}"
        if kind == "format":
            text += f" ({_lenient_score(list(draws), findings)})"
        yield Caution(kind, text, share)


def _lenient_score(runs: list[SavedRun], findings: list[Finding]) -> str:
    gap = max(finding.gap or 0.0 for finding in findings)
    strict = runs[0].reported(runs[0].description.headline)
    if len(runs) > 1 or strict is None:
        return f"the lenient score is up to {gap:.3f} higher"
    return f"the lenient score is {strict + gap:.3f}"


def _of_dropped_examples(run: SavedRun) -> Iterator[Caution]:
    """A caution if an older run's totals show that it lost few-shot examples to its window."""
    shown = run.reported("shots_shown")
    wanted = run.setup.shots
    if shown is not None and wanted and shown < wanted * (1 - STATES["shots_dropped"].tolerated):
        text = f"only {shown:.1f} of {wanted} few-shot examples were shown on average"
        yield Caution("fewer_shots", text)


def _of_partial_run(run: SavedRun) -> Iterator[Caution]:
    docs = run.setup.docs
    if docs and run.setup.is_partial:
        share = percent(docs.asked / docs.total)
        yield Caution("partial", f"partial run on {share} of the questions ({docs})")


def percent(share: float) -> str:
    """The share in percent. It is 0% or 100% only if it is exactly that."""
    if 0 < share < 0.0095:
        return f"{100 * share:.1g}%"
    if 0.99 < share < 1:
        return "99%"
    return f"{share:.0%}"


def as_text(cautions: Iterable[Caution]) -> str:
    return "; ".join(caution.text for caution in cautions)


def footnote_texts(cautions: Iterable[Caution]) -> dict[Caution, str]:
    """The footnote for each caution.

    Many shares of one state get one footnote, with their range.
    """
    by_kind = defaultdict(list)
    for caution in dict.fromkeys(cautions):
        by_kind[caution.kind].append(caution)
    texts: dict[Caution, str] = {}
    for kind, alike in by_kind.items():
        are_many = len({caution.text for caution in alike}) > _MOST_FOOTNOTES_OF_A_KIND
        if kind in STATES and are_many:
            shares = [caution.share for caution in alike]
            ends = dict.fromkeys([percent(min(shares)), percent(max(shares))])
            texts |= dict.fromkeys(alike, f"{' to '.join(ends)} of {STATES[kind].words}")
        else:
            texts |= {caution: caution.text for caution in alike}
    return texts


def doubts(run: SavedRun) -> Iterator[str]:
    """Notes on what may be wrong with a run, though nothing marks its score."""
    if run.may_be_partial:
        yield (
            f"{run.source.where} may be partial: its lm-eval does not record the use of --samples."
        )
    # Neither lm-eval's own tasks nor a user's own system is fitted to a window.
    was_fitted = "trimmed" in run.totals and not run.is_outside
    if was_fitted and run.setup.backend_cuts is UNKNOWN:
        yield f"It is not known whether {run.model}'s backend cut any prompt."
    if run.setup.forced:
        yield f"{run.model}'s backend overrode the protocol: {run.setup.forced}."
