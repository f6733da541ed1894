"""What `seekqa export --targets` adds to a row, so that a model can be trained on it."""

from collections.abc import Iterator

from ..backends.tokens import TokenCounter
from ..harness.task import SeekqaTask
from ..protocols.scoring import Doc
from ..records.prompt import Message, Prompt, messages_of
from ..records.request import Row, first_text

_TRL_MAX_LENGTH = 1024  # tokens; the default of `SFTConfig`, which cuts off the end of a row


class Targets:
    """Gives each row its completion, and counts the rows that would teach the wrong thing."""

    def __init__(self, task: SeekqaTask, counter: TokenCounter | None, is_chat: bool) -> None:
        self._task = task
        self._counter = counter
        self._is_chat = is_chat
        self._rows = 0
        self._trimmed = 0
        self._lost_answers = 0
        self._lengths: list[int] = []  # of prompt and completion together, in tokens

    def fields_for(self, doc: Doc, prompt: Prompt, shown: str) -> Row:
        """The row's `completion` and `answers`.

        `shown` is what the prompt has kept of the context.
        """
        self._rows += 1
        if shown != doc["context"]:
            self._trimmed += 1
            if self._has_lost_answer(doc, shown):
                self._lost_answers += 1
        completion = self._completion(doc)
        if self._counter:
            self._lengths.append(_length_in_training(self._counter, prompt, completion))
        return {"completion": completion, "answers": doc["answers"]}

    def remarks(self) -> Iterator[str]:
        """What the user should know before training on the rows."""
        window = self._task.setup.window
        if window:
            yield (
                f"{self._trimmed:,} of {self._rows:,} rows were trimmed to the window. In "
                f"{self._lost_answers:,} of them the answer is no longer visible."
            )
        limit = window or _TRL_MAX_LENGTH
        too_long = sum(length > limit for length in self._lengths)
        if too_long:
            longest = max(self._lengths)
            # A window leaves room only for a reply of `max_gen_toks`, and a completion may be
            # longer.
            smaller_window = window - (longest - window) if window else limit
            yield (
                f"{too_long:,} of {self._rows:,} rows have over {limit:,} tokens with their "
                f"completion, so a trainer with max_length={limit} cuts off their end. Give it "
                f"max_length={longest}, or leave it and export with --window {smaller_window}."
            )

    def _completion(self, doc: Doc) -> str | list[Message]:
        """What would follow the prompt if the doc were a few-shot example."""
        config = self._task.config
        target = self._target(doc)
        if self._is_chat:
            return [{"role": "assistant", "content": target}]
        delimiter = " " if config.gen_prefix else config.fewshot_config.target_delimiter
        return f"{delimiter}{target}"

    def _target(self, doc: Doc) -> str:
        """The one reference that the row teaches."""
        template = self._task.config.fewshot_config.doc_to_target
        return first_text(self._task.doc_to_target(doc, template))

    def _has_lost_answer(self, doc: Doc, shown: str) -> bool:
        """Whether trimming has removed a span of the target, or turned `answer_visible` to 0."""
        whole = doc["context"]
        target = self._target(doc)
        taught_spans = [span for span in self._task.scoring.gold_spans(doc) if span in target]
        if any(span in whole and span not in shown for span in taught_spans):
            return True
        return any(
            is_visible(doc, whole) and not is_visible(doc, shown)
            for name, is_visible in self._task.meter.visible.items()
            if name.endswith("_visible")
        )


def _length_in_training(
    counter: TokenCounter, prompt: Prompt, completion: str | list[Message]
) -> int:
    """The row's tokens as TRL counts them. It ends a plain row with one end token."""
    if isinstance(prompt, str):
        return counter.encode(f"{prompt}{completion}").count + 1
    assert isinstance(completion, list)
    return counter.count_whole_chat([*messages_of(prompt), *completion])
