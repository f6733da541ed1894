"""Which part of a question's context the model was shown, and why, in words."""

from bisect import bisect_left
from collections.abc import Iterator

from ...records.question import Question
from ...runs.run import Run

_CONTEXTS = {
    "title": "Only the title was given (context=title).",
    "abstract": "Only the title and abstract were given (context=abstract).",
    "evidence": "The annotators' evidence passages were given (context=evidence, the oracle).",
    "bm25": "The passages were given in BM25's order, best first (context=bm25).",
}


def trimmed_range(question: Question, trim: str | None) -> tuple[int, int]:
    """The part that the window took. A sample holds its whole context, so its prompt must tell."""
    context, prompt, size = question.context, question.prompt, len(question.context)
    if not question.values.get("trimmed") or context in prompt:
        return size, size
    start, end = 0, size
    if trim != "start":
        start = bisect_left(range(size), True, key=lambda at: context[: at + 1] not in prompt)
    if trim != "end":
        end = bisect_left(range(size), True, key=lambda at: context[at:] in prompt)
    # By chance, the text after the cut may begin as the trimmed text did.
    while start and context[:start] + context[end:] not in prompt:
        start -= 1
    return start, max(start, end)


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
    if setup.budget:
        yield f"The context was held to a budget of {setup.budget} tokens, which cuts off its end."
    if question.values.get("trimmed"):
        result = (
            f"so the {setup.trim} of the context was trimmed"
            if setup.trim != "none"
            else "and was left to the backend to cut (trim=none)"
        )
        yield f"The prompt was too long for the window of {setup.window} tokens, {result}."
