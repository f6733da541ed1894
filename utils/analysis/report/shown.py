"""Which part of a question's context the model was shown, and why, in words."""

from collections.abc import Iterator

from ...records.question import Question
from ...records.reply import Reply
from ...runs.run import Run

_CONTEXTS = {
    "title": "Only the title was given (context=title).",
    "abstract": "Only the title and abstract were given (context=abstract).",
    "evidence": "The annotators' evidence passages were given (context=evidence, the oracle).",
    "bm25": "The passages were given in BM25's order, best first (context=bm25).",
}
_ENDINGS: dict[str | None, str] = {
    "stop": "It ended by itself, or at a stop string.",
    "length": "It reached the limit on its length.",
    "filtered": "The server's content filter ended it.",
    "settled": "hf-fast ended it, once no score could change.",
}


def is_context_known(run: Run, question: Question) -> bool:
    return not run.is_outside or "evidence_recall" in question.values


def is_left_whole(run: Run, question: Question) -> bool:
    """Whether the model had the logged prompt. A server or a backend may have cut it afterwards."""
    is_left_to_backend = run.setup.trim == "none" and question.values.get("trimmed")
    return not (question.received.is_prompt_cut or is_left_to_backend)


def about_reply(reply: Reply) -> str:
    """Why it ended, and its tokens, as far as they are known."""
    counts = {"prompt": reply.prompt_tokens, "reply": reply.reply_tokens}
    tokens = [f"{count:,} {kind} tokens" for kind, count in counts.items() if count is not None]
    sentences = [_ENDINGS.get(reply.ending), f"{' and '.join(tokens)}." if tokens else None]
    return " ".join(filter(None, sentences))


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
    if question.received.is_prompt_cut:
        yield (
            f"The server cut the prompt to {question.received.prompt_tokens} tokens, and did not "
            "say which part it kept."
        )
    elif question.values.get("trimmed"):
        result = (
            f"so the {setup.trim} of the context was trimmed"
            if setup.trim != "none"
            else "and was left to the backend to cut (trim=none)"
        )
        yield f"The prompt was too long for the window of {setup.window} tokens, {result}."
