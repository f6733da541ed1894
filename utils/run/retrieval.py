"""The metrics of what a system has retrieved: the context that it read, and its evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..messages import SeekqaError
from ..protocols.evidence import as_paragraphs
from ..protocols.scoring import Doc, Scores, Scoring
from ..records.reply import Retrieved
from .budget import ContextCounter
from .shown import ShownMeter

_SAY_NOTHING = "In JSON or Python, [] says that nothing was retrieved."


@dataclass
class Measured:
    """What was measured for one run."""

    metrics: list[Scores]  # for each question
    warnings: list[str] = field(default_factory=list)
    knows_contexts: bool = False  # whether the metrics are those of contexts that the system gave


@dataclass(frozen=True)
class RetrievalMeter:
    """Measures a run's retrieval, as far as the system or the settings say what it was.

    A mean over only some questions would mislead. So a metric is given only if all have it.
    """

    scoring: Scoring
    shown: ShownMeter | None  # None if the task's protocol fixes the context
    paragraphs_of: Callable[[Doc], list[str]]  # those of the doc's paper
    best_passages_of: Callable[[Doc], list[str] | None] | None  # only with `top_passages`

    def measure(
        self, docs: Sequence[Doc], retrieved: Sequence[Retrieved], counter: ContextCounter | None
    ) -> Measured:
        measured = Measured([{} for _ in docs])
        self._add_contexts(measured, docs, retrieved, counter)
        self._add_evidence(measured, docs, retrieved)
        return measured

    def as_reply(self, doc: Doc, retrieved: Retrieved) -> str | None:
        """For a task that asks for evidence, the reply that names what was retrieved. Else None.

        A pipeline's own reply is an answer, which must not be read as the numbers of passages.
        """
        if self.scoring.evidence_as_reply is None:
            return None
        evidence = _evidence_in(retrieved, self.paragraphs_of(doc))
        return None if evidence is None else self.scoring.evidence_as_reply(doc, evidence)

    def _add_contexts(
        self,
        measured: Measured,
        docs: Sequence[Doc],
        retrieved: Sequence[Retrieved],
        counter: ContextCounter | None,
    ) -> None:
        contexts = [given.context for given in retrieved if given.context is not None]
        if self.shown is None or not contexts:
            return
        if len(contexts) < len(docs):
            measured.warnings.append(
                f"{len(docs) - len(contexts)} of {len(docs)} replies have no context, so no "
                f"evidence_recall is given. Give each its context. {_SAY_NOTHING}"
            )
            return
        measured.knows_contexts = True
        for metrics, doc, context in zip(measured.metrics, docs, contexts, strict=True):
            metrics |= self.shown.of_context(doc, as_one_text(context), counter)

    def _add_evidence(
        self, measured: Measured, docs: Sequence[Doc], retrieved: Sequence[Retrieved]
    ) -> None:
        score_evidence = self.scoring.score_evidence
        if score_evidence is None:
            return
        retrieved = _from_one_source(retrieved)
        is_of_system = any(given != Retrieved() for given in retrieved)
        found = [
            _evidence_in(given if is_of_system else self._of_ranking(doc), self.paragraphs_of(doc))
            for doc, given in zip(docs, retrieved, strict=True)
        ]
        known = [evidence for evidence in found if evidence is not None]
        if not known:
            return
        if len(known) < len(docs):
            has_evidence = any(given.predicted_evidence is not None for given in retrieved)
            source = "predicted_evidence" if has_evidence else "context"
            lack = f"{len(docs) - len(known)} of {len(docs)} replies have no {source}"
            if self.scoring.evidence_as_reply:
                raise SeekqaError(f"{lack}, but the others do. Give it for each. {_SAY_NOTHING}")
            measured.warnings.append(f"{lack}, so no evidence_f1 is given.")
            return

        has_any_paragraph = False
        for metrics, doc, evidence in zip(measured.metrics, docs, known, strict=True):
            metrics |= score_evidence(doc, evidence)
            has_any_paragraph |= not set(evidence).isdisjoint(self.paragraphs_of(doc))
        if any(known) and not has_any_paragraph:
            measured.warnings.append(
                "No predicted_evidence or context is a passage of the papers, so none can match. "
                "Give the `passages` or `passage_ids` of `seekqa export`."
            )

    def _of_ranking(self, doc: Doc) -> Retrieved:
        """What the settings have retrieved, for a system that says nothing of its own."""
        return Retrieved(self.best_passages_of(doc) if self.best_passages_of else None)


def _from_one_source(retrieved: Sequence[Retrieved]) -> Sequence[Retrieved]:
    """If any question has `predicted_evidence`, no other may make do with its context.

    One score must not mix the two.
    """
    if all(given.predicted_evidence is None for given in retrieved):
        return retrieved
    return [Retrieved(predicted_evidence=given.predicted_evidence) for given in retrieved]


def _evidence_in(retrieved: Retrieved, paragraphs: list[str]) -> list[str] | None:
    """The paragraphs that were chosen as evidence, or None if that is not known."""
    if retrieved.predicted_evidence is not None:
        return retrieved.predicted_evidence  # The authors' script takes these as they are.
    texts = retrieved.context_texts
    return None if texts is None else as_paragraphs(texts, paragraphs)


def as_one_text(context: list[str] | str) -> str:
    return context if isinstance(context, str) else "\n".join(context)
