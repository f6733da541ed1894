"""`seekqa export`: a task's questions and prompts, for a pipeline that runs outside lm-eval."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..backends.tokens import TokenCounter
from ..data.files import full_path
from ..data.output import write_output
from ..harness.loading import load_task
from ..harness.task import SeekqaTask
from ..harness.yaml_files import original_of
from ..messages import SeekqaError, note, tell
from ..records.generation import LENGTH_ALIASES, Generation
from ..records.prompt import Message, Prompting
from ..records.request import Row
from ..records.setting import positive
from ..run.fitting import PromptFitter
from ..run.prompts import Limit
from .batch_requests import batch_request, refused_arguments
from .qrels import qrels_of
from .targets import Targets

# From an API's name for a generation argument to lm-eval's.
_LM_EVALS_NAMES = {"stop": "until"} | dict.fromkeys(LENGTH_ALIASES, "max_gen_toks")


@dataclass(frozen=True)
class Form:
    """Which questions are exported, and in which form. Each field is a flag of the command."""

    limit: int | None = None
    qrels: bool = False
    targets: bool = False
    apply_chat_template: bool = False
    openai_batch: str | None = None  # the model's name
    gen_kwargs: Mapping[str, Any] | None = None


def export(
    task: str,
    data: str | Path | None = None,
    stop_seed: int | None = None,
    *,
    output_path: str | Path | None = None,
    include_path: str | Path | None = None,
    **options: Any,
) -> list[Any]:
    """The rows that `seekqa export` prints. `options` are its other flags, and any setting."""
    flags = {name: options.pop(name) for name in Form.__dataclass_fields__ if name in options}
    loaded = load_task(task, options | {"data": data, "stop_seed": stop_seed}, include_path)
    rows = list(exported(loaded, Form(**flags)))
    if output_path:
        write_rows(rows, output_path)
    return rows


def exported(task: SeekqaTask, form: Form) -> Iterator[Row | str]:
    """The task's rows one by one, or with `qrels` its lines."""
    if sum(map(bool, [form.qrels, form.targets, form.openai_batch])) > 1:
        raise SeekqaError("Give only one of qrels, targets and openai_batch.")
    limit = None if form.limit is None else positive("limit", form.limit)
    if form.qrels:
        return qrels_of(task, limit)
    if task.setup.own_history:
        raise SeekqaError(
            f"{task.task_name} cannot be exported: its prompts hold the model's own earlier "
            "answers, which do not exist yet. Give your system to seekqa.evaluate as a function, "
            "or export quac_all_turns."
        )
    return _rows(task, form, limit)


def _rows(task: SeekqaTask, form: Form, limit: int | None) -> Iterator[Row]:
    """Build each question's prompt as a run would, and yield its row in the wanted form."""
    generation = _generation(task, form)
    maker = task.row_maker(generation)
    prompting = Prompting()
    if form.apply_chat_template:
        prompting = Prompting(_as_messages, is_multiturn=True)
    window = _limit_of_window(task, maker.counter, generation)
    prompter = task.plain_prompter(task.config.num_fewshot, prompting, window)
    targets = Targets(task, maker.counter, form.apply_chat_template) if form.targets else None

    token_counts = []
    for whole_doc in islice(task.eval_docs, limit):
        prompt = prompter.prompt(whole_doc)
        doc = prompter.as_asked(whole_doc)
        prompter.require_fit([doc])
        if form.openai_batch and isinstance(prompt, str):
            prompt = [{"role": "user", "content": prompt}]
        row = maker.row(doc, prompt)
        if maker.counter:
            token_counts.append(row["prompt_tokens"])
        if targets:
            row |= targets.fields_for(doc, prompt, prompter.fit_of(doc).context)
        yield batch_request(row, form.openai_batch, generation) if form.openai_batch else row

    if maker.counter:
        tell(f"{len(token_counts):,} prompts, {sum(token_counts):,} prompt tokens")
    for remark in targets.remarks() if targets else []:
        tell(remark)


def _as_messages(messages: list[Message], add_generation_prompt: bool = True) -> list[Message]:
    """Stands in for a chat template, which whoever reads the rows will apply."""
    if not add_generation_prompt:
        raise SeekqaError(
            "--apply_chat_template cannot export a task that has a `gen_prefix`, since messages "
            "cannot end inside the model's turn. Put that text into doc_to_text."
        )
    return messages


def _generation(task: SeekqaTask, form: Form) -> Generation:
    """The generation arguments of the rows. One that is None is to be left out."""
    generation = task.generation({}, task.yaml["metadata"].get("max_gen_toks"))
    if form.openai_batch:
        generation |= dict.fromkeys(refused_arguments(form.openai_batch))
    for key, value in (form.gen_kwargs or {}).items():
        generation[_LM_EVALS_NAMES.get(key, key)] = value
    if generation["max_gen_toks"] is not None:
        generation["max_gen_toks"] = positive("max_gen_toks", generation["max_gen_toks"])
    return generation


def _limit_of_window(
    task: SeekqaTask, counter: TokenCounter | None, generation: Generation
) -> Limit:
    """The limit to which prompts are trimmed: the window, less room for the longest reply."""
    no_limit = Limit()
    window = task.setup.window
    if window is None or task.setup.trim == "none":
        return no_limit
    if counter is None:
        default_window = original_of(task.yaml)["metadata"].get("window")  # as qaspercut has one
        if window == default_window:
            note(
                f"The prompts are not trimmed to {window:,} tokens, since no --tokenizer is named."
            )
            return no_limit
        raise SeekqaError("--window counts tokens. Name the model's tokenizer with --tokenizer.")
    room = window - (generation["max_gen_toks"] or 0)
    return Limit(window, backend_cuts="no", fitter=PromptFitter(counter, room, task.setup.trim))


def as_line(row: Row | str) -> str:
    return row if isinstance(row, str) else json.dumps(row)


def write_rows(rows: Iterable[Row | str], path: str | Path) -> None:
    write_output(full_path(path), (f"{as_line(row)}\n".encode() for row in rows))
