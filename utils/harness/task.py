"""The class behind the pack's YAMLs: it fits each prompt and adds clustered error bars."""

import logging
from functools import cache, partial
from typing import Any, NamedTuple

from lm_eval.api.samplers import FirstNSampler
from lm_eval.utils import env as jinja_environment

from ..messages import SeekqaError, log, warn_once
from ..metrics.aggregate import clustered_stderr, mean
from ..settings import token_count
from .fitting import Fit, PromptFitter
from .model_window import Prompt, find_window, from_pretrained
from .reply_checks import warn_of_lost_answers
from .shots import Doc, ShotPool
from .signed_task import SignedTask

_REPLY_LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")
_compiled = cache(jinja_environment.from_string)


def _is_not_max_length_advice(record: logging.LogRecord) -> bool:
    return "`max_length` in generation kwargs" not in record.getMessage()


class Shown(NamedTuple):
    """What the model got to see of one doc."""

    metrics: dict[str, float]
    excess: int


class SeekqaTask(SignedTask):
    def __init__(self, config: dict[str, Any]) -> None:
        from_pretrained.cache_clear()  # the tasks of one run share a tokenizer; two runs do not
        self._fitter: PromptFitter | None = None
        self._shots: ShotPool | None = None
        self._shown: dict[str, Shown] = {}
        self._window = 0
        self._decoder_length: int | None = None
        super().__init__(config)

    def usable_questions(self) -> str:
        return (
            "A QASPER question needs an extractive span; a QuAC dialogue needs three turns "
            "(one for quac_all_turns)."
        )

    # Prompts

    def prepare(self, chat: bool) -> dict[str, object]:
        if self.given_metadata.get("expects_chat_template") and not chat:
            log.warning(
                f"{self.task_name} is OpenCompass's chat protocol, but no chat template is in "
                "use. Add --apply_chat_template."
            )
        self._shown = {}
        return self._prepare_shots() | self._prepare_window()

    def _prepare_shots(self) -> dict[str, object]:
        self._shots, train = None, []
        if self.config.num_fewshot and self.fewshot_cfg.split is None:
            log.warning(f"{self.task_name} is zero-shot by protocol; --num_fewshot is ignored.")
        elif self.config.num_fewshot:
            train = self.fewshot_cfg.process_docs(self.dataset[self.fewshot_cfg.split]).to_list()
            self._shots = ShotPool(
                train, self.fewshot_cfg.sampler, self.shot_seed, self.config.num_fewshot
            )
        self.config.num_fewshot = self._shots.count if self._shots else 0
        drawn = "stop_seed" in self.features or any("stop_seed" in doc for doc in train[:1])
        return {
            "stop_seed": self.settings.stop_seed if drawn else None,
            "shots": self.config.num_fewshot,
            "shot_seed": self.shot_seed if self._shots and self._shots.is_seeded else None,
        }

    def _prepare_window(self) -> dict[str, object]:
        reply, trim = self._settle_reply_length(), self.settings.trim
        model = find_window(self.given_metadata)
        has_own_decoder = model is not None and model.is_encoder_decoder and not model.is_api
        self._decoder_length = reply + 1 if has_own_decoder else None
        if model is None:
            self._fitter = None
            return {"window": None, "trim": trim}
        budget, self._window = model.size - model.overhead(reply), model.size
        cap = self.settings.window
        if cap is not None and trim != "none" and cap - reply < budget:
            budget, self._window = cap - reply, cap
        self._fitter = PromptFitter(model, budget, trim)
        return {"window": self._window, "trim": trim}

    def _settle_reply_length(self) -> int:
        """Backends disagree on which alias wins, so leave them only `max_gen_toks`."""
        generation = self.config.generation_kwargs
        aliases = [generation.pop(name) for name in _REPLY_LENGTH_ALIASES if name in generation]
        if aliases and generation["max_gen_toks"] == self._protocol_generation["max_gen_toks"]:
            generation["max_gen_toks"] = aliases[0]
        length = token_count("max_gen_toks", generation["max_gen_toks"])
        generation["max_gen_toks"] = length
        return length

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> Any:
        template = doc_to_text or self.config.doc_to_text
        if isinstance(template, str) and template not in self.features:
            return _compiled(template).render(doc)  # lm-eval would compile it on every call
        return super().doc_to_text(doc, doc_to_text)

    def fewshot_context(self, doc: Doc, num_fewshot: int, **options: Any) -> Prompt:
        if num_fewshot > (self._shots.count if self._shots else 0):  # called outside a run
            self.config.num_fewshot = num_fewshot
            self._prepare_shots()
        shots = self._shots.before(doc)[:num_fewshot] if self._shots else []
        self.sampler = FirstNSampler(shots)
        assemble = partial(super().fewshot_context, **options)

        def render(num_shots: int, context: str) -> Prompt:
            return assemble(doc=doc | {"context": context}, num_fewshot=num_shots)

        if self._fitter:
            fit = self._fitter.fit(render, tuple(shot["id"] for shot in shots), doc["context"])
        else:
            fit = Fit(render(len(shots), doc["context"]), len(shots), doc["context"])

        metrics = {"trimmed": float(fit.context != doc["context"])}
        if "paper_id" in doc:
            metrics["answer_visible"] = float(any(s and s in fit.context for s in doc["answers"]))
        if self._shots:
            metrics["shots_shown"] = float(fit.shots)
        self._shown[doc["id"]] = Shown(metrics, fit.excess)
        return fit.prompt

    def construct_requests(self, doc: Doc, ctx: Prompt, **options: Any) -> Any:
        request = super().construct_requests(doc, ctx, **options)
        if self._decoder_length:
            # `hf` adds the prompt's length to an encoder-decoder's reply unless given this.
            request.arguments[1].setdefault("max_length", self._decoder_length)
            logging.getLogger("lm_eval.models.huggingface").addFilter(_is_not_max_length_advice)
        return request

    def build_all_requests(self, **options: Any) -> None:
        super().build_all_requests(**options)
        self._report_overflow()
        prompt = self.instances[0].arguments[0]
        opens_thought = isinstance(prompt, str) and prompt.rstrip().endswith("<think>")
        if opens_thought and not self.given_metadata.get("think_end_token"):
            warn_once(
                "The chat template opens a <think> block, so reasoning would be scored as the "
                "answer. Add think_end_token='</think>' to --model_args, and raise max_gen_toks."
            )

    def _report_overflow(self) -> None:
        needs = {key: self._window + s.excess for key, s in self._shown.items() if s.excess}
        if not needs:
            return
        share = f"{len(needs)} of {len(self._shown)} prompts"
        if self.settings.trim == "none":
            log.warning(
                f"{self.task_name}: {share} exceed the window of {self._window} tokens. With "
                "trim=none the backend cuts or refuses them, and neither `trimmed` nor "
                "`answer_visible` nor the logged prompt shows it."
            )
            return
        first = next(iter(needs))
        raise SeekqaError(
            f"{self.task_name}: doc {first!r} needs a window of {needs[first]} tokens even with "
            f"an empty context, but the window is {self._window}. {share} do not fit; "
            f"{max(needs.values())} would hold them all. Raise window or max_length, lower "
            "max_gen_toks, or use a model with a longer window."
        )

    # Scores

    def apply_filters(self) -> None:
        super().apply_filters()
        replies = [instance.resps[0] for instance in self.instances]
        warn_of_lost_answers(self.task_name, replies, self.config.generation_kwargs["max_gen_toks"])

    def process_results(self, doc: Doc, results: list[str]) -> dict[str, Any]:
        scorer = self.config.process_results  # --predict_only replaces it with a string
        scores = scorer(doc, results) if callable(scorer) else {"bypass": None}
        if doc["id"] in self._shown:
            scores |= self._shown[doc["id"]].metrics
        # lm-eval fills the Stderr column from `x_stderr`, if that comes after `x`.
        cluster = doc.get("paper_id") or doc["dialogue_id"]
        return scores | {
            f"{name}_stderr": (cluster, value) for name, value in scores.items() if name != "bypass"
        }

    def aggregation(self) -> dict[str, Any]:
        declared = dict.fromkeys(["trimmed", "answer_visible", "shots_shown"], mean)
        declared |= super().aggregation()
        return {f"{name}_stderr": clustered_stderr for name in declared} | declared
