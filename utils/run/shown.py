"""The metrics of what a model was shown, such as `trimmed` and `answer_visible`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..protocols.scoring import Doc, Scores
from ..records.setting import UNKNOWN
from .budget import ContextCounter
from .prompts import Prompter

VisibleHook = Callable[[Doc, str], float | None]  # takes a doc, and the part of its context shown


@dataclass(frozen=True)
class ShownMeter:
    """Measures what is left of a question's context."""

    visible: Mapping[str, VisibleHook]  # the YAML's, by the name of each metric
    counts_tokens: bool  # whether `context_tokens` is reported, which costs a pass of the tokenizer
    doc_to_text: Callable[[Doc], str]

    def of_context(self, doc: Doc, shown: str, counter: ContextCounter | None) -> Scores:
        """The metrics of the text that was shown in place of the doc's whole context."""
        metrics = {name: hook(doc, shown) for name, hook in self.visible.items()}
        if self.counts_tokens:
            metrics["context_tokens"] = float(counter.count(shown)) if counter else None
        return metrics

    def of_prompt(self, doc: Doc, prompter: Prompter) -> Scores:
        """The metrics of the prompt that `prompter` last made for this doc.

        Each is None if the backend may have cut the prompt where the pack cannot see.
        """
        fit = prompter.fit_of(doc)
        is_trimmed = fit.context != doc["context"] or fit.excess > 0
        metrics: Scores = {"trimmed": float(is_trimmed)}
        if self.visible or self.counts_tokens:
            text = self.doc_to_text(doc | {"context": fit.context})
            if fit.context in text:
                metrics |= self.of_context(doc, fit.context, prompter.counter)
            else:  # A variant's prompt may leave the context out, or show a part of it.
                metrics |= self.of_context(doc, text, counter=None)
        if prompter.shots:
            metrics["shots_shown"] = float(fit.shots)
        if prompter.limit.backend_cuts is UNKNOWN:
            return dict.fromkeys(metrics)
        return metrics
