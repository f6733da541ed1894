"""What a model was given for one question, as far as its saved run tells."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...records.question import Question, trimmed_range
from ...records.setup import FUNCTION, Setup
from ...saved.run import SavedRun

_ABOUT_CONTEXT = {
    "title": "Only the title was given (context=title).",
    "abstract": "Only the title and abstract were given (context=abstract).",
    "evidence": "The annotators' evidence passages were given (context=evidence, the oracle).",
    "bm25": "The passages were given in BM25's order, best first (context=bm25).",
}
_BACKGROUND_LABELS = {"title": "Title", "background": "Background", "section_title": "Section"}


@dataclass(frozen=True)
class SplitContext:
    """A context in three parts, of which the middle one was trimmed from the prompt."""

    start: str
    trimmed: str = ""
    end: str = ""

    @property
    def kept(self) -> str:
        return self.start + self.end


def is_function(run: SavedRun) -> bool:
    """Whether a user's Python function made the replies."""
    return run.setup.made_by == FUNCTION


def split_context(run: SavedRun, question: Question) -> SplitContext:
    """The question's context, split at what the model never saw of it."""
    context = question.context
    if run.is_outside:  # A row has the whole text, even if its prompt was trimmed.
        return SplitContext(context)
    if not question.values.get("trimmed") or context in question.prompt:
        return SplitContext(context)
    start, end = trimmed_range(context, question.prompt, run.setup.trim)
    return SplitContext(context[:start], context[start:end], context[end:])


def prompt_around(context: SplitContext, prompt: str) -> list[str]:
    """The prompt's text before the context and after it, or the whole prompt if it lacks that.

    Joining these with the context gives the prompt back, so the page stores the context only once.
    """
    if not context.kept:
        return [prompt]
    return prompt.rsplit(context.kept, maxsplit=1)


def surely_saw_context(run: SavedRun, question: Question, context: SplitContext) -> bool:
    """Whether the model is known to have read just what was kept of the context."""
    if is_function(run):  # It may have read any part of its row.
        return False
    if run.is_outside and not _has_declared_context(question):
        return False
    # A server or a backend may have cut the prompt after it was logged.
    if question.received.error or question.received.is_prompt_cut:
        return False
    if run.setup.trim == "none" and question.values.get("trimmed"):
        return False
    # A user's template may change the context, or leave it out.
    if question.prompt and context.start:
        return context.kept in question.prompt
    return True


def _has_declared_context(question: Question) -> bool:
    """Whether an outside system said what it read. Only then is its evidence recall measured."""
    return "evidence_recall" in question.values


def background_text(run: SavedRun, question: Question) -> str:
    """A dialogue's title, background and section, as far as they were given. Empty for a paper.

    The lines are worded as in the pack's prompts, so that the page stores each only once.
    """
    if "background" not in question.doc:
        return ""
    lines = []
    for field, label in _BACKGROUND_LABELS.items():
        text = question.doc.get(field)
        # A user's template may leave a field out. A row always has all three.
        if text and (run.is_outside or str(text) in question.prompt):
            lines.append(f"{label}: {text}")
    return "\n".join(lines)


def history_text(question: Question) -> str:
    """The dialogue's earlier turns. Empty if there are none."""
    turns = question.doc.get("history") or []
    return "\n".join(f"Q: {turn['question']}\nA: {turn['answer']}" for turn in turns)


def explanations(run: SavedRun, question: Question) -> list[str]:
    """Sentences on why the model was given this, and not the whole text."""
    if is_function(run):
        return [*_about_function(question), *_about_question(run.setup, question)]
    if run.is_outside:
        return [_about_outside_run(question)]
    sentences = []
    why_cut = run.description.scoring.why_cut(question.doc)
    if why_cut:
        sentences.append(why_cut)
    sentences += _about_context(run.setup)
    sentences += _about_question(run.setup, question)
    sentences += _about_long_prompt(run.setup, question)
    return sentences


def _about_function(question: Question) -> list[str]:
    sentences = [
        "A function was given this question's row, which has the whole text and a prompt. Below "
        "is the context that the task chose for that prompt."
    ]
    if question.received.retrieved.context is None:
        sentences.append("It did not say what it retrieved, so what its model saw is not known.")
    return sentences


def _about_outside_run(question: Question) -> str:
    if _has_declared_context(question):
        return "This run was made outside lm-eval. Below is the context that its row carried."
    return (
        "This run was made outside lm-eval, so what its model saw is not known. Below is "
        "the context that its task or its samples file gave."
    )


def _about_context(setup: Setup) -> Iterator[str]:
    """A sentence for each setting that chose or shortened the context."""
    if "context" in setup.labelled:
        from_file = f"The context came from the file {setup.context}."
        yield _ABOUT_CONTEXT.get(str(setup.context), from_file)
    if setup.top_passages:
        yield f"At most its first {setup.top_passages} passages were given (top_passages)."
    if setup.budget:
        yield f"The context was held to a budget of {setup.budget} tokens, which cuts off its end."


def _about_question(setup: Setup, question: Question) -> Iterator[str]:
    """A sentence for each setting that reworded the question or shortened its history."""
    original = question.doc.get("original_question")
    if original:
        yield f"It was asked: {question.doc['question']} The original wording is: {original}"
    if setup.history_turns is not None:
        yield f"At most the last {setup.history_turns} turns were given (history_turns)."


def _about_long_prompt(setup: Setup, question: Question) -> Iterator[str]:
    if question.received.is_prompt_cut:
        yield (
            f"The server cut the prompt to {question.received.prompt_tokens} tokens, and did not "
            "say which part it kept."
        )
    elif question.values.get("trimmed"):
        too_long = f"The prompt was too long for the window of {setup.window} tokens"
        if setup.trim == "none":
            yield f"{too_long}, and was left to the backend to cut (trim=none)."
        else:
            yield f"{too_long}, so the {setup.trim} of the context was trimmed."
