"""Build each prompt, with its shots, to fit the window, and record what the model was shown."""

from functools import partial
from typing import Any, NamedTuple

from jinja2 import TemplateError
from lm_eval.api.samplers import FirstNSampler
from lm_eval.defaults import DEFAULT_MAX_GEN_TOKS
from lm_eval.utils import env as jinja_environment

from ..messages import SeekqaError, log
from ..protocols.scoring import Doc, Scores
from ..settings import token_count
from .counting import Prompt
from .definition import Config
from .fitting import Fit, PromptFitter
from .shots import ShotPool
from .signed_task import SignedTask

_REPLY_LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")
_PROMPT_OPTIONS = (
    "system_instruction", "apply_chat_template", "fewshot_as_multiturn", "chat_template",
)  # fmt: skip


class Shown(NamedTuple):
    """What the model got to see of one doc."""

    trimmed: bool
    shots: int
    visible: Scores
    excess: int


class FittedTask(SignedTask):
    def __init__(self, config: Config) -> None:
        self._fitter: PromptFitter | None = None
        self._shots: ShotPool | None = None
        self._shown: dict[str, Shown] = {}
        self._templates: dict[str, Any] = {}
        self._window: int | None = None
        self._backend_cuts = "unknown"
        self._overflows = False
        super().__init__(config)
        self._settle_reply_length(None)
        self.protocol_generation = dict(self.config.generation_kwargs)

    @property
    def cluster(self) -> str:
        return str(self.yaml.get("cluster") or f"{self.dataset.corpus.unit}_id")

    def prepare(self, options: dict[str, Any]) -> dict[str, Any]:
        template = options.get("chat_template") if options.get("apply_chat_template") else None
        if self.given_metadata.get("expects_chat_template") and not template:
            log.warning(
                f"{self.task_name} is worded for a chat model, but no chat template is in use. "
                "Add --apply_chat_template."
            )
        self._shown, self._overflows = {}, False
        fields = self._prepare_shots() | self._prepare_window()
        if template and (options.get("system_instruction") or self.config.description):
            self._check_system_role(template)
        return fields

    def _prepare_shots(self) -> dict[str, Any]:
        shots, count = self.fewshot_cfg, self.config.num_fewshot
        self._shots, pool = None, []
        if count and shots.samples:
            pool = shots.samples() if callable(shots.samples) else shots.samples
        elif count and (split := shots.split or self.config.training_split):
            pool = shots.process_docs(self.dataset[split]).to_list()
        elif count:
            log.warning(f"{self.task_name} is zero-shot by protocol; --num_fewshot is ignored.")
            count = 0
        if count:
            self._shots = ShotPool(pool, shots, self.shot_seed, count, self.cluster)
        self.config.num_fewshot = self._shots.count if self._shots else 0
        # The setting reaches a hook as a column, and a doc that was drawn with it records it.
        drawn = "stop_seed" in self.features or any("stop_seed" in doc for doc in pool[:1])
        return {
            "stop_seed": self.settings.stop_seed if drawn else None,
            "shots": self.config.num_fewshot,
            "shot_seed": self.shot_seed if self._shots and self._shots.is_seeded else None,
        }

    def _prepare_window(self) -> dict[str, Any]:
        reply = self._settle_reply_length(self.protocol_generation["max_gen_toks"])
        trim = self.settings.trim
        cap = None if trim == "none" else self.settings.window
        window = self.backend.window(is_capped=cap is not None)
        self._fitter, self._window = None, None
        self._backend_cuts = "no" if self.backend.is_known else "unknown"
        if window:
            budget, self._window = window.room(reply), window.size
            if cap is not None and (budget is None or cap - reply < budget):
                budget, self._window = cap - reply, cap
            assert budget is not None
            self._fitter = PromptFitter(window.counter, budget, trim)
            if not self.backend.is_known:
                self._backend_cuts = "unverified"
            elif trim == "none" and window.cuts:
                self._backend_cuts = "yes"
        return {"window": self._window, "trim": trim, "backend_cuts": self._backend_cuts}

    def _settle_reply_length(self, protocols: int | None) -> int:
        """Backends disagree on which alias wins, so leave them only `max_gen_toks`."""
        generation = self.config.generation_kwargs
        aliases = [generation.pop(name) for name in _REPLY_LENGTH_ALIASES if name in generation]
        if generation.get("max_gen_toks") == protocols:
            generation["max_gen_toks"] = next(iter(aliases), protocols or DEFAULT_MAX_GEN_TOKS)
        length = token_count("max_gen_toks", generation["max_gen_toks"])
        generation["max_gen_toks"] = length
        return length

    def _check_system_role(self, template: Any) -> None:
        """Where a template raises, lm-eval's local backends drop the system text and go on."""
        marker = "seekqa-system-marker"
        try:
            prompt = template(
                [{"role": "system", "content": marker}, {"role": "user", "content": "?"}]
            )
            if self._fitter and not isinstance(prompt, str):  # with the tokenizer's template
                prompt = self._fitter.counter.encode(prompt).text
        except TemplateError:
            prompt = ""
        if marker not in str(prompt):
            raise SeekqaError(
                f"{self.task_name}: the model's chat template refuses or drops a system role. "
                "Leave out --system_instruction and `description`, and put the text into "
                "doc_to_text in a variant."
            )

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> Any:
        template = doc_to_text or self.config.doc_to_text
        if not isinstance(template, str) or template in self.features:
            return super().doc_to_text(doc, doc_to_text)
        try:
            if template not in self._templates:  # lm-eval would compile it on every call
                self._templates[template] = jinja_environment.from_string(template)
            return self._templates[template].render(doc)
        except TemplateError as error:
            raise SeekqaError(
                f"{self.task_name}: `doc_to_text` failed ({error}). A doc has: {', '.join(doc)}."
            ) from None

    def fewshot_context(self, doc: Doc, num_fewshot: int, **options: Any) -> Prompt:
        if num_fewshot > (self._shots.count if self._shots else 0):  # called outside a run
            self.config.num_fewshot = num_fewshot
            self._prepare_shots()
        shots = self._shots.before(doc, num_fewshot) if self._shots else {}
        self.sampler = FirstNSampler(list(shots.values()))
        assemble = partial(super().fewshot_context, **options)

        def render(num_shots: int, context: str) -> Prompt:
            return assemble(doc=doc | {"context": context}, num_fewshot=num_shots)

        if self._fitter:
            fit = self._fitter.fit(render, tuple(shots), doc["context"])
        else:
            fit = Fit(render(len(shots), doc["context"]), len(shots), doc["context"])

        visible = {}
        if hooks := self.yaml.get("visible"):
            text = self.doc_to_text(doc | {"context": fit.context})
            # A variant's prompt may leave the context out, or show a part of it.
            shown = fit.context if fit.context in text else text
            visible = {name: hook(doc, shown) for name, hook in hooks.items()}
        self._shown[doc["id"]] = Shown(
            fit.context != doc["context"], fit.shots, visible, fit.excess
        )
        return fit.prompt

    def build_all_requests(self, **options: Any) -> None:
        super().build_all_requests(**options)
        self.report_overflow(final=False)
        prompt = self.instances[0].arguments[0]
        opens_thought = isinstance(prompt, str) and prompt.rstrip().endswith("<think>")
        if opens_thought and not self.backend.reasoning(chat=False)["think_end_token"]:
            self.run.warn_once(
                "The chat template opens a <think> block, so reasoning would be scored as the "
                "answer. Add think_end_token='</think>' to --model_args, and raise max_gen_toks."
            )

    def build_request(self, doc: Doc, number: int, options: dict[str, Any]) -> Any:
        """One more request, as `build_all_requests` makes them."""
        prompt = self.fewshot_context(
            doc,
            self.config.num_fewshot,
            gen_prefix=self.doc_to_prefix(doc),
            **{key: options[key] for key in _PROMPT_OPTIONS if key in options},
        )
        metadata = (self.task_name, number, self.config.repeats)
        return self.construct_requests(doc, prompt, metadata=metadata)

    def report_overflow(self, final: bool) -> None:
        """An error as soon as it is known; under trim=none a warning, once all is asked."""
        excess = {key: shown.excess for key, shown in self._shown.items() if shown.excess}
        share, window = f"{len(excess)} of {len(self._shown)} prompts", self._window or 0
        self._overflows = bool(excess)
        if excess and self.settings.trim != "none":
            first = next(iter(excess))
            raise SeekqaError(
                f"{self.task_name}: doc {first!r} needs a window of {window + excess[first]} "
                f"tokens even with an empty context, but the window is {window}. {share} do not "
                f"fit; {window + max(excess.values())} would hold them all. Raise window or "
                "max_length, lower max_gen_toks, or use a model with a longer window."
            )
        if excess and final:
            log.warning(
                f"{self.task_name}: {share} exceed the window of {window} tokens. With trim=none "
                "they count as `trimmed`, but the logged prompt does not show what was cut."
            )
        if final:
            self._fitter = None  # it holds the model

    def shown_metrics(self, doc: Doc) -> Scores:
        """None where the pack cannot know, so that no figure claims that nothing was cut."""
        if (shown := self._shown.get(doc["id"])) is None:
            return {}
        seen = shown.visible | ({"shots_shown": float(shown.shots)} if self._shots else {})
        if self._backend_cuts == "unknown":
            return dict.fromkeys(["trimmed", *seen])
        trimmed = {"trimmed": float(shown.trimmed or shown.excess > 0)}
        return trimmed | (dict.fromkeys(seen) if self._overflows else seen)
