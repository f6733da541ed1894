"""Backends whose engine runs in this process: `vllm`, `sglang` and `trtllm`."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from lm_eval.models.utils import normalize_gen_kwargs

from ...adapter import models
from ...adapter.model_types import EngineModel, TensorRTModel
from ...metrics.answer import mentions_reasoning
from ...records.generation import Generation, stops_of
from ...records.model_args import model_name_in
from ...records.reply import Reply
from ...records.request import Request
from ...records.responses import ending_of, replies_in
from ...records.signature import joined_seeds
from ...records.tokenizer import chat_template_of
from ..base import Sampling, Window
from ..lm_eval_backend import LmEvalBackend, OnEarlyResult, reply_of
from ..model_args import FoundTokenizer
from ..tokens import BosTokens, TokenCounter, count_bos

Output = Any  # what an engine returns for one prompt; each engine has its own type


class Engine(LmEvalBackend):
    """vLLM. The other local backends are subclasses that differ from it in a few habits."""

    lm: EngineModel
    knows_its_cuts = True
    is_local = True

    def model_name(self) -> str | None:
        """The LoRA adapter's path if there is one, or else the model's name."""
        engine_args = self._engine_args
        adapter = getattr(self.lm, "lora_request", None)
        return model_name_in(
            {
                "peft": getattr(adapter, "lora_path", None),
                "model": engine_args.get("model") or engine_args.get("model_path") or self.lm.model,
                "revision": engine_args.get("revision"),
            }
        )

    # How it reads a prompt

    def window(self, is_capped: bool) -> Window | None:
        counter = TokenCounter(self.lm.tokenizer, self.lm.tok_encode)
        return Window(counter, self.lm.max_length, with_reply=self.lm.max_length)

    def tokenizer(self, may_fetch: bool) -> FoundTokenizer:
        return FoundTokenizer(self.lm.tokenizer)

    def template_source(self) -> object:
        return getattr(self.lm, "hf_chat_template", None) or chat_template_of(self.lm.tokenizer)

    def has_chat_template(self) -> bool | None:
        return bool(self.template_source())

    def bos_tokens(self, prompt: str) -> BosTokens | None:
        return count_bos(self.lm.tokenizer, self.lm.tok_encode(prompt), prompt)

    # How it writes a reply

    def as_meant(self, generation: Generation) -> Generation:
        """The task's `do_sample: false` must not undo a temperature that the user gives."""
        flag = self.call.gen_kwargs
        if flag.get("temperature") and "do_sample" not in flag:
            return generation | {"do_sample": True}
        return generation

    def sampling(self, sent: Generation) -> Sampling | None:
        options = normalize_gen_kwargs(sent)
        if not (options["do_sample"] and options.get("temperature")):
            return None
        return Sampling(seed=joined_seeds([sent.get("seed", self.default_seed())]))

    def default_seed(self) -> object:
        """The seed of a request that has none of its own."""
        return self._engine_args.get("seed", self.given.get("seed"))

    @property
    def hides_reasoning(self) -> bool:
        """It applies `think_end_token` itself, but the pack sees its engine's whole output."""
        return False

    def may_reason_unannounced(self) -> bool:
        """A model that was trained to end its reasoning with a tag has it in one of two places."""
        added_tokens = getattr(self.lm.tokenizer, "added_tokens_encoder", {})
        return mentions_reasoning(" ".join([str(self.template_source()), *added_tokens]))

    def option(self, name: str) -> object:
        """Only what the model object has counts, since it is the one that acts on it."""
        return getattr(self.lm, name, None)

    @property
    def _engine_args(self) -> dict[str, object]:
        return getattr(self.lm, "model_args", {})

    # How it is asked

    def needs_small_chunks(self) -> bool:
        """With data parallelism, each call would load the model again."""
        is_parallel = getattr(self.lm, "data_parallel_size", 1) > 1
        return super().needs_small_chunks() and not is_parallel

    def generate(self, requests: list[Request], on_early_reply: OnEarlyResult) -> list[Reply]:
        replies = _RepliesOfOneCall(self.reply_from, on_early_reply)
        with (
            self.generating(replies.note_outputs),
            models.reporting_results(self.lm, replies.note_text, replies.note_outputs),
        ):
            texts = models.call_model(self.lm, requests)
        return [replies.find(request, text) for request, text in zip(requests, texts, strict=True)]

    def generating(self, on_outputs: models.OnOutputs) -> AbstractContextManager[None]:
        """The block within which the model generates. `on_outputs` gets each batch's outputs."""
        return models.watching_engine(self.lm, lambda outputs, _options: on_outputs(outputs))

    def reply_from(self, output: Output, text: str, generation: Generation) -> Reply:
        """The record of a reply. `text` is what lm-eval made of the engine's `output`."""
        reply = self.raw_reply(output)
        if isinstance(self.think_end_token, str):
            reply = reply.after_reasoning(self.think_end_token, stops_of(generation))
        return replace(reply, text=text)

    def raw_reply(self, output: Output) -> Reply:
        """The reply as the engine wrote it, with any reasoning still in its text."""
        completion = output.outputs[0]
        return Reply(
            completion.text,
            ending=ending_of(completion.finish_reason),
            prompt_tokens=len(output.prompt_token_ids),
            reply_tokens=len(completion.token_ids),
        )


class _RepliesOfOneCall:
    """Pairs each text that lm-eval reports with the engine's output that it was made of.

    lm-eval gets a batch of outputs from its engine. It then takes them in their order, makes a text
    of each and reports that at once. So each text belongs to the oldest output that has none yet.
    """

    def __init__(
        self, reply_from: Callable[[Output, str, Generation], Reply], on_early_reply: OnEarlyResult
    ) -> None:
        self._reply_from = reply_from
        self._on_early_reply = on_early_reply
        self._outputs: deque[Output] = deque()
        self._replies: dict[tuple[str, str], Reply] = {}  # by prompt and text

    def note_outputs(self, outputs: Iterable[Output]) -> None:
        self._outputs = deque(outputs)

    def note_text(self, arguments: models.Arguments, text: str) -> None:
        prompt, generation = arguments
        if self._outputs:
            reply = self._reply_from(self._outputs.popleft(), text, generation)
        else:
            reply = Reply(text)
        self._replies[prompt, text] = reply
        self._on_early_reply(arguments, reply)

    def find(self, request: Request, text: str) -> Reply:
        """The reply with this final text.

        If a subclass has changed the text, only that is known.
        """
        return self._replies.get((str(request.prompt), text)) or reply_of(text)


class SGLang(Engine):
    """lm-eval's `sglang` adds a BOS token to every prompt or to none, whatever the prompt has."""

    def window(self, is_capped: bool) -> Window | None:
        counter = TokenCounter(self.lm.tokenizer)
        return Window(counter, self.lm.max_length, with_reply=self.lm.max_length)

    def bos_tokens(self, prompt: str) -> BosTokens | None:
        with models.with_attribute(self.lm, "add_bos_token", self._needs_bos(prompt)):
            return super().bos_tokens(prompt)

    def corrects_bos(self, prompt: str) -> bool:
        has_bos_token = bool(self.lm.tokenizer.bos_token)
        return has_bos_token and self._needs_bos(prompt) != self.lm.add_bos_token

    def sampling(self, sent: Generation) -> Sampling | None:
        """It ignores `do_sample`, so the temperature decides."""
        if not sent.get("temperature"):
            return None
        return Sampling(seed=joined_seeds([self.given.get("random_seed")]))

    def generate(self, requests: list[Request], on_early_reply: OnEarlyResult) -> list[Reply]:
        # All of a task's prompts open alike, with or without the chat template's BOS token.
        needs_bos = self._needs_bos(str(requests[0].prompt))
        with models.with_attribute(self.lm, "add_bos_token", needs_bos):
            return super().generate(requests, on_early_reply)

    def raw_reply(self, output: Output) -> Reply:
        replies = replies_in(output)
        return replies[0] if replies else Reply()

    def _needs_bos(self, prompt: str) -> bool:
        """Whether a BOS token is to be added: not if the user says so, or if the prompt has one."""
        if self.given.get("add_bos_token") is False:
            return False
        bos = self.lm.tokenizer.bos_token
        return not (bos and prompt.startswith(bos))


class TensorRT(Engine):
    """lm-eval's `trtllm` has one limit for the prompt, and another for the reply."""

    lm: TensorRTModel

    def window(self, is_capped: bool) -> Window | None:
        counter = TokenCounter(self.lm.tokenizer, self.lm.tok_encode)
        size = self.lm.max_length
        return Window(counter, size, with_reply=size + self.lm.max_output_len, prompt_only=size)
