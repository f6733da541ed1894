"""Build each prompt, with its few-shot examples, so that it fits the window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from jinja2 import TemplateError

from ..backends.base import Backend
from ..messages import SeekqaError
from ..protocols.scoring import Doc
from ..records.prompt import ChatTemplate, Prompt
from ..records.setting import UNKNOWN
from ..records.setup import Setup
from .budget import ContextCounter
from .fitting import Fit, PromptFitter
from .shots import ShotPool

Assemble = Callable[[Doc, list[Doc]], Prompt]  # from a doc and its examples to the final prompt


@dataclass(frozen=True)
class Limit:
    """The window that is in force. The defaults say that there is none."""

    size: int | None = None  # in tokens
    backend_cuts: str = UNKNOWN  # the signature's word for whether the backend may cut a prompt
    fitter: PromptFitter | None = None


def find_limit(backend: Backend, setup: Setup, reply_length: int) -> Limit:
    """The smaller of the backend's window and the task's `window` setting."""
    leaves_it_to_backend = setup.trim == "none"
    cap = None if leaves_it_to_backend else setup.window
    window = backend.window(is_capped=cap is not None)
    if window is None:
        return Limit(backend_cuts="no" if backend.knows_its_cuts else UNKNOWN)

    size = window.size
    room = window.room(reply_length)
    if cap is not None and (room is None or cap - reply_length < room):
        size = cap
        room = cap - reply_length
    assert room is not None, "a backend gives a window of no size only if there is a cap"

    if not backend.knows_its_cuts:
        backend_cuts = "unverified"
    elif leaves_it_to_backend and window.cuts:
        backend_cuts = "yes"
    else:
        backend_cuts = "no"
    return Limit(size, backend_cuts, PromptFitter(window.counter, room, setup.trim))


@dataclass
class Prompter:
    """Makes a task's prompts, and remembers what each of them shows."""

    task_name: str
    setup: Setup
    assemble: Assemble
    shots: ShotPool | None
    limit: Limit
    counter: ContextCounter | None  # for the `budget` setting, and for `context_tokens`
    _fits: dict[str, Fit] = field(default_factory=dict)  # of each question's latest prompt, by id

    def as_asked(self, doc: Doc) -> Doc:
        """The doc within `history_turns` and `budget`, which apply before the window does."""
        doc = with_last_turns(doc, self.setup.history_turns)
        if self.counter is None:
            return doc
        return doc | {"context": self.counter.cut(doc["context"], self.setup.budget)}

    def prompt(self, doc: Doc) -> Prompt:
        shots_by_place = self.shots.before(doc) if self.shots else {}
        shots = list(shots_by_place.values())
        asked = self.as_asked(doc)

        def render(shot_count: int, context: str) -> Prompt:
            return self.assemble(asked | {"context": context}, shots[:shot_count])

        if self.limit.fitter:
            fit = self.limit.fitter.fit(render, tuple(shots_by_place), asked["context"])
        else:
            fit = Fit(render(len(shots), asked["context"]), len(shots), asked["context"])
        self._fits[doc["id"]] = fit
        return fit.prompt

    def fit_of(self, doc: Doc) -> Fit:
        """What the latest prompt for this doc shows."""
        return self._fits[doc["id"]]

    def require_fit(self, docs: Sequence[Doc]) -> None:
        """Raise an error if the prompt of any of these docs is too long even with no context."""
        too_long = [doc for doc in docs if self.fit_of(doc).excess]
        if not too_long or self.setup.trim == "none":
            return
        window = self.limit.size or 0
        needed = [window + self.fit_of(doc).excess for doc in too_long]
        raise SeekqaError(
            f"{self.task_name}: question {too_long[0]['id']!r} needs a window of {needed[0]} "
            f"tokens even with an empty context, but the window is {window}. {len(too_long)} of "
            f"{len(docs)} prompts do not fit; {max(needed)} would hold them all. Raise window or "
            "max_length, lower max_gen_toks, or use a model with a longer window."
        )


def with_last_turns(doc: Doc, turns: int | None) -> Doc:
    """The doc with only this many turns of its history. None leaves them all."""
    if turns is None:
        return doc
    history = doc["history"]
    return doc | {"history": history[max(0, len(history) - turns) :]}


def keeps_system_text(template: ChatTemplate, limit: Limit) -> bool:
    """Whether a system message reaches the model through this chat template.

    Some templates raise an error for one, upon which lm-eval's local backends drop it and go on.
    """
    marker = "seekqa-system-marker"
    try:
        prompt = template([{"role": "system", "content": marker}, {"role": "user", "content": "?"}])
        if limit.fitter and not isinstance(prompt, str):
            # A chat server applies the template itself, so try that of the model's tokenizer.
            prompt = limit.fitter.counter.text_of(prompt)
    except TemplateError:
        return False
    return marker in str(prompt)
