"""What is known of how outside replies were made: from their user, their run, and their rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.context_files import Context
from ..data.fields import Record
from ..harness.prompting.budget import ContextCounter
from ..harness.scoring.signing import measured_fields
from ..messages import SeekqaError
from ..protocols.scoring import Doc
from ..records.hashing import digest
from ..records.setting import UNKNOWN, as_word
from ..records.setup import OUTSIDE, PAPER, UNKNOWN_OUTSIDE, Setup
from .differences import WINDOW
from .results_files import results_beside, task_of_samples
from .saved import read_runs

_MOST_OTHER_WORDS = 0.2  # a pipeline may add labels, or cut a word in two


def declared_settings(
    task: Any, given: dict[str, Any], think_end_token: str | None, counter: ContextCounter | None
) -> dict[str, Any]:
    """What the user said of how the replies were made."""
    setup = replace(task.definition.setup, context=task.contexts and task.contexts.value)
    declared = {
        name: setup[name]
        for name in UNKNOWN_OUTSIDE
        if given.get(name) is not None or name in setup.labelled
    }
    if setup.budget:
        declared["budget_tokenizer"] = counter.identity if counter else UNKNOWN
    return declared | ({"think_end_token": digest(think_end_token)} if think_end_token else {})


def logged_setup(source: object, task: str) -> Setup | None:
    """For lm-eval's samples file, the set-up in the results file that stands beside it."""
    is_own = isinstance(source, Path) and task_of_samples(source) == task
    results = results_beside(source) if isinstance(source, Path) and is_own else None
    return read_runs(results)[task].setup if results else None


def logged_settings(source: object, logged: Setup, declared: dict[str, Any]) -> dict[str, Any]:
    for name in declared.keys() - {"think_end_token", "budget_tokenizer"}:
        if logged[name] not in (UNKNOWN, declared[name]):
            raise SeekqaError(
                f"{source} was made with {name} {as_word(logged[name])}, as its results file "
                f"records, and not with {as_word(declared[name])}. Leave out --{name}."
            )
    # A window counts only if it cut something, and scoring does not measure that again.
    return {name: logged[name] for name in {*UNKNOWN_OUTSIDE, "budget_tokenizer"} - set(WINDOW)}


def outside_setup(task: Any, rows: Sequence[int], known: dict[str, Any]) -> Setup:
    definition = task.definition
    measured = measured_fields(
        definition, task.description, task.dataset, rows, len(task.eval_docs)
    )
    setup: Setup = replace(
        definition.setup,
        **measured | dict.fromkeys(UNKNOWN_OUTSIDE, UNKNOWN) | known,
        stop_seed=definition.setup.stop_seed if "stop_seed" in task.features else None,
        backend_cuts=UNKNOWN,
        made_by=OUTSIDE,
    )
    return setup


def check_context(
    row: Record, context: Context, doc: Doc, setup: Setup, counter: ContextCounter | None
) -> None:
    """Refuse a row whose context contradicts the declared set-up, which `doc` has."""
    text = context if isinstance(context, str) else "\n".join(context)
    words, remedy = text.split(), "Give each row just what the model was shown, or leave out --"
    if setup.top_passages and isinstance(context, list) and len(context) > setup.top_passages:
        row.fail(f"its context has {len(context)} passages", f"{remedy}top_passages.")
    # A word is at least one token.
    size, unit = (counter.count(text), "tokens") if counter else (len(words), "words")
    if setup.budget and size > setup.budget:
        row.fail(
            f"its context has {size} {unit}, over the budget of {setup.budget}", f"{remedy}budget."
        )
    declared = set(doc["context"].split())
    others = sum(word not in declared for word in words)
    if setup.context not in (PAPER, UNKNOWN) and others > _MOST_OTHER_WORDS * len(words):
        row.fail(f"its context is not what context={setup.context} gives", f"{remedy}context.")
