"""Which part of a question's context the model was shown, and why, in words."""

from collections.abc import Iterator

from ...records.question import Question
from ...runs.run import Run

_CONTEXTS = {
    "title": "Only the title was given (context=title).",
    "abstract": "Only the title and abstract were given (context=abstract).",
    "evidence": "The annotators' evidence passages were given (context=evidence, the oracle).",
    "bm25": "The passages were given in BM25's order, best first (context=bm25).",
}


def is_context_known(run: Run, question: Question) -> bool:
    return not run.is_outside or "evidence_recall" in question.values


def explanations(run: Run, question: Question) -> Iterator[str]:
    setup = run.setup
    if run.is_outside:
        yield (
            "This run was made outside lm-eval. Below is the context that its row carried."
            if is_context_known(run, question)
            else "This run was made outside lm-eval, so what its model saw is not known. Below is "
            "the context that its task or its samples file gave."
        )
        return
    if why := run.description.scoring.why_cut(question.doc):
        yield why
    if "context" in setup.labelled:
        yield _CONTEXTS.get(str(setup.context), f"The context came from the file {setup.context}.")
    if setup.top_passages:
        yield f"At most its first {setup.top_passages} passages were given (top_passages)."
    if setup.history_turns is not None:
        yield f"At most the last {setup.history_turns} turns were given (history_turns)."
    if setup.budget:
        yield f"The context was held to a budget of {setup.budget} tokens, which cuts off its end."
    if question.values.get("trimmed"):
        result = (
            f"so the {setup.trim} of the context was trimmed"
            if setup.trim != "none"
            else "and was left to the backend to cut (trim=none)"
        )
        yield f"The prompt was too long for the window of {setup.window} tokens, {result}."
