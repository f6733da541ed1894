"""Build each prompt, with its shots, to fit the window, and record what the model was shown."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from jinja2 import TemplateError
from lm_eval.api.samplers import FirstNSampler, get_sampler
from lm_eval.utils import env as jinja_environment

from ..backends.base import Backend
from ..backends.tokens import Prompt
from ..harness.definition import Config
from ..harness.docs import with_last_turns
from ..messages import SeekqaError, log
from ..protocols.scoring import Doc, Scores
from ..records.setting import UNKNOWN
from ..records.setup import Setup
from .fitting import ContextCounter, Fit, PromptFitter

_compiled = cache(jinja_environment.from_string)


def rendered(template: str, doc: Doc, task: str) -> str:
    try:
        return str(_compiled(template).render(doc))
    except TemplateError as error:
        raise SeekqaError(
            f"{task}: `doc_to_text` failed ({error}). A doc has: {', '.join(doc)}."
        ) from None


class ShotPool:
    """The docs to draw from, in one order for the whole run.

    lm-eval would draw anew for each doc from one stream, which makes a prompt depend on
    `--samples` and on the number of ranks, and leaves prefix caches nothing to share.
    """

    def __init__(
        self, docs: Sequence[Doc], config: Any, seed: int | None, count: int, cluster: str
    ) -> None:
        sampler = get_sampler(config.sampler) if isinstance(config.sampler, str) else config.sampler
        self.is_seeded, self._cluster = sampler is not FirstNSampler, cluster
        if indices := config.fewshot_indices:
            if max(indices) >= len(docs):
                raise SeekqaError(f"`fewshot_indices` has {max(indices)}, but of {len(docs)} docs.")
            docs = [docs[index] for index in indices]
        if count > len(docs):
            source = "the YAML" if indices or config.samples else config.split or "train"
            problem = f"{count} shots were asked for, but {source} has {len(docs)} usable docs."
            if self.is_seeded:
                raise SeekqaError(f"{problem} Lower --num_fewshot.")
            log.warning(f"{problem} All of them are used, as HELM does.")
        self.count = min(count, len(docs))
        self.depends_on_stop_seed = any("stop_seed" in doc for doc in docs[:1])
        self._docs: Sequence[Doc] = sampler(docs, rnd=seed).sample(len(docs))

    def before(self, doc: Doc) -> dict[int, Doc]:
        """The doc's shots, by their places in the pool.

        Train may overlap the evaluated split, so shots on the doc's own text are passed over.
        """
        unrelated = (
            (place, shot)
            for place, shot in enumerate(self._docs)
            if all(shot.get(key) != doc[key] for key in (self._cluster, "context"))
        )
        return dict(islice(unrelated, self.count))


def draw_shots(
    config: Any, splits: Mapping[str, Any], count: int, seed: int | None, cluster: str
) -> ShotPool | None:
    """`config` is lm-eval's config of the task. None stands for no shots."""
    shots = config.fewshot_config
    if not count:
        return None
    if shots.samples and not shots.split:
        docs = shots.samples() if callable(shots.samples) else shots.samples
    elif split := shots.split or config.training_split:
        docs = shots.process_docs(splits[split]).to_list()
    else:
        log.warning(f"{config.task} is zero-shot by protocol; --num_fewshot is ignored.")
        return None
    return ShotPool(docs, shots, seed, count, cluster)


Assemble = Callable[[Doc, list[Doc]], Prompt]  # from a doc and its shots to the final prompt


class Limit(NamedTuple):
    """The window that is in force."""

    size: int | None = None
    backend_cuts: str = UNKNOWN  # as in the signature
    fitter: PromptFitter | None = None


NO_LIMIT = Limit()


def find_limit(backend: Backend, setup: Setup, reply_length: int) -> Limit:
    """The smaller of the backend's window and the `window` setting."""
    cap = None if setup.trim == "none" else setup.window
    window = backend.window(is_capped=cap is not None)
    if window is None:
        return Limit(backend_cuts="no" if backend.is_known else UNKNOWN)
    room, size = window.room(reply_length), window.size
    if cap is not None and (room is None or cap - reply_length < room):
        room, size = cap - reply_length, cap
    assert room is not None
    if not backend.is_known:
        cuts = "unverified"
    else:
        cuts = "yes" if setup.trim == "none" and window.cuts else "no"
    return Limit(size, cuts, PromptFitter(window.counter, room, setup.trim))


class Prompter:
    def __init__(
        self,
        config: Config,
        setup: Setup,
        shots: ShotPool | None,
        limit: Limit,
        counter: ContextCounter | None,
    ) -> None:
        self._config, self._setup = config, setup
        self.shots, self.limit, self.counter = shots, limit, counter
        self.fits: dict[str, Fit] = {}  # of each question's latest prompt

    def as_asked(self, doc: Doc) -> Doc:
        """Within `history_turns` and `budget`, which come before the window and change no shot."""
        doc, budget = with_last_turns(doc, self._setup.history_turns), self._setup.budget
        return doc | {"context": self.counter.cut(doc["context"], budget)} if self.counter else doc

    def prompt(self, doc: Doc, assemble: Assemble) -> Prompt:
        shots, doc = self.shots.before(doc) if self.shots else {}, self.as_asked(doc)

        def render(num_shots: int, context: str) -> Prompt:
            return assemble(doc | {"context": context}, list(shots.values())[:num_shots])

        if self.limit.fitter:
            fit = self.limit.fitter.fit(render, tuple(shots), doc["context"])
        else:
            fit = Fit(render(len(shots), doc["context"]), len(shots), doc["context"])
        self.fits[doc["id"]] = fit
        return fit.prompt

    def require_fit(self, docs: Sequence[Doc]) -> None:
        """Fail if one of their prompts is too long even without its context."""
        excess = {doc["id"]: over for doc in docs if (over := self.fits[doc["id"]].excess)}
        if excess and self._setup.trim != "none":
            first, window = next(iter(excess)), self.limit.size or 0
            raise SeekqaError(
                f"{self._config['task']}: question {first!r} needs a window of "
                f"{window + excess[first]} tokens even with an empty context, but the window is "
                f"{window}. {len(excess)} of {len(docs)} prompts do not fit; "
                f"{window + max(excess.values())} would hold them all. Raise window or "
                "max_length, lower max_gen_toks, or use a model with a longer window."
            )

    def metrics(self, doc: Doc, doc_to_text: Callable[[Doc], str]) -> Scores:
        """What a doc's prompt showed. None where the pack cannot know what the backend cut."""
        fit = self.fits[doc["id"]]
        shown, counter = fit.context, self.counter
        if self._config.get("visible") or counts_context(self._config, self._setup):
            # A variant's prompt may leave the context out, or show a part of it.
            text = doc_to_text(doc | {"context": shown})
            shown, counter = (shown, counter) if shown in text else (text, None)
        seen = measure(self._config, self._setup, doc, shown, counter)
        seen |= {"shots_shown": float(fit.shots)} if self.shots else {}
        if self.limit.backend_cuts is UNKNOWN:
            return dict.fromkeys(["trimmed", *seen])
        return {"trimmed": float(fit.context != doc["context"] or fit.excess > 0)} | seen


def counts_context(config: Config, setup: Setup) -> bool:
    """Whether a task reports `context_tokens`, which costs a pass of the tokenizer."""
    return bool(config.get("takes_context") or setup.budget)


def measure(
    config: Config, setup: Setup, doc: Doc, shown: str, counter: ContextCounter | None
) -> Scores:
    """The metrics of what was shown: those of the YAML's `visible` hooks, and its size."""
    metrics = {name: hook(doc, shown) for name, hook in (config.get("visible") or {}).items()}
    if counts_context(config, setup):
        metrics["context_tokens"] = float(counter.count(shown)) if counter else None
    return metrics


def check_system_text(config: Config, options: dict[str, Any], limit: Limit) -> None:
    """`options` are those of lm-eval's `build_all_requests`."""
    template = options.get("chat_template")
    has_system_text = options.get("system_instruction") or config.get("description")
    if template and has_system_text and not _keeps_system_text(template, limit):
        raise SeekqaError(
            f"{config['task']}: the model's chat template refuses or drops a system role. Leave "
            "out --system_instruction and `description`, and put the text into doc_to_text in a "
            "variant."
        )


def _keeps_system_text(template: Any, limit: Limit) -> bool:
    """Where a template raises, lm-eval's local backends drop the system text and go on."""
    marker = "seekqa-system-marker"
    try:
        prompt = template([{"role": "system", "content": marker}, {"role": "user", "content": "?"}])
        if limit.fitter and not isinstance(prompt, str):  # a chat API's messages
            prompt = limit.fitter.counter.encode(prompt).text
    except TemplateError:
        return False
    return marker in str(prompt)
