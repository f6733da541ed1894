"""Backends that load the model in this process."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import Any

from lm_eval.models.utils import normalize_gen_kwargs, postprocess_generated_text

from ...adapter.internals import hf_silenced, reporting_results, watching_engine, with_attribute
from ...records.model_args import model_in
from ...records.reply import Ending, Reply
from ...records.responses import ending_of, replies_in
from ...records.signature import joined_seeds
from ..base import PLAIN_DECODING, Backend, Generation, Sampling, Window, is_stock, stops_of
from ..tokens import TokenCounter, count_bos

TRANSFORMERS_TOP_K = 50  # what transformers samples with, if neither request nor checkpoint says


class Engine(Backend):
    """vLLM, and what the other local backends share with it."""

    is_known, hides_reasoning = True, False

    def model_name(self) -> str | None:
        args = getattr(self.lm, "model_args", {})
        adapter = getattr(getattr(self.lm, "lora_request", None), "lora_path", None)
        model = args.get("model") or args.get("model_path") or self.lm.model
        return model_in({"peft": adapter, "model": model, "revision": args.get("revision")})

    def window(self, is_capped: bool) -> Window | None:
        counter = TokenCounter(self.lm.tokenizer, self.lm.tok_encode)
        return Window(counter, self.lm.max_length, shared=self.lm.max_length)

    def sampling(self, sent: Generation) -> Sampling | None:
        options = normalize_gen_kwargs(sent)
        if not (options["do_sample"] and options.get("temperature")):
            return None
        return Sampling(seed=joined_seeds([sent.get("seed", self._seed)]))

    def tokenizer(self, may_fetch: bool) -> tuple[Any, str]:
        return self.lm.tokenizer, ""

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        return count_bos(self.lm.tokenizer, self.lm.tok_encode(prompt), prompt)

    def as_meant(self, generation: Generation) -> Generation:
        """The task's `do_sample: false` must not undo a temperature that the user gives."""
        flagged = self.evaluation.command.get("gen_kwargs") or {}
        is_warm = flagged.get("temperature") and "do_sample" not in flagged
        return generation | {"do_sample": True} if is_warm else generation

    @property
    def _needs_chunks(self) -> bool:
        # With data parallelism, each call loads the model again.
        return super()._needs_chunks and getattr(self.lm, "data_parallel_size", 1) == 1

    def _generate(
        self, requests: list[Any], call: Callable[[], Any], show: Callable[[Any, Reply], None]
    ) -> list[Reply]:
        """lm-eval makes text of a batch's outputs in their order, and reports each text at once."""
        outputs: deque[Any] = deque()
        replies: dict[tuple[str, str], Reply] = {}

        def watch(batch: list[Any]) -> None:
            outputs.clear()
            outputs.extend(batch)

        def report(arguments: Any, text: str) -> None:
            reply = self._reply(outputs.popleft(), text, arguments[1]) if outputs else Reply(text)
            replies[arguments[0], text] = reply
            show(arguments, reply)

        with self._generating(watch), reporting_results(self.lm, report, show_outputs=watch):
            texts = call()
        return [
            replies.get((request.args[0], text)) or self.reply_of(text)
            for request, text in zip(requests, texts, strict=True)
        ]

    def _generating(self, watch: Callable[[list[Any]], None]) -> Any:
        return watching_engine(self.lm, lambda batch, _: watch(batch))

    def _reply(self, output: Any, text: str, generation: Generation) -> Reply:
        """`text` is what lm-eval made of the engine's `output`."""
        reply = self.finish(self._raw_reply(output), generation, self.think_end_token)
        return replace(reply, text=text)

    def _raw_reply(self, output: Any) -> Reply:
        first = output.outputs[0]
        counts = len(output.prompt_token_ids), len(first.token_ids)
        return Reply(first.text, None, ending_of(first.finish_reason), *counts)

    @property
    def _seed(self) -> Any:
        return getattr(self.lm, "model_args", {}).get("seed", self.given.args.get("seed"))

    @property
    def has_chat_template(self) -> bool | None:
        return bool(self._template())

    def _setting(self, name: str) -> Any:
        return getattr(self.lm, name, None)

    def _template(self) -> Any:
        own = getattr(self.lm, "hf_chat_template", None)
        return own or getattr(self.lm.tokenizer, "chat_template", None)


class SGLang(Engine):
    def sampling(self, sent: Generation) -> Sampling | None:
        """It ignores `do_sample`."""
        seed = joined_seeds([self.given.args.get("random_seed")])
        return Sampling(seed=seed) if sent.get("temperature") else None

    def window(self, is_capped: bool) -> Window | None:
        return Window(TokenCounter(self.lm.tokenizer), self.lm.max_length, self.lm.max_length)

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        with self._one_bos(prompt):
            return super().bos_tokens(prompt)

    def _generate(self, requests: list[Any], *others: Any) -> list[Reply]:
        with self._one_bos(requests[0].args[0]):
            return super()._generate(requests, *others)

    def _one_bos(self, prompt: str) -> Any:
        """It adds the token to every prompt or to none, whatever a chat template has written."""
        bos, is_off = self.lm.tokenizer.bos_token, self.given.args.get("add_bos_token") is False
        adds = not (is_off or (bos and prompt.startswith(bos)))
        self.corrections += ["one BOS"] * (adds != self.lm.add_bos_token and bool(bos))
        return with_attribute(self.lm, "add_bos_token", adds)

    def _raw_reply(self, output: Any) -> Reply:
        return (replies_in(output) or [Reply()])[0]


class TensorRT(Engine):
    def window(self, is_capped: bool) -> Window | None:
        counter, size = TokenCounter(self.lm.tokenizer, self.lm.tok_encode), self.lm.max_length
        return Window(counter, size, shared=size + self.lm.max_output_len, prompt_only=size)


class Transformers(Engine):
    def model_name(self) -> str | None:
        keys = ("peft", "delta", "pretrained", "revision")
        return model_in({key: getattr(self.lm, key, None) for key in keys})

    def weights(self) -> list[Any]:
        """A model in memory may have been trained since, so its weights themselves must tell."""
        if self.evaluation.is_named:
            return super().weights()
        return [tensor.sum().item() for tensor in self.lm.model.parameters()]

    @property
    def _needs_chunks(self) -> bool:
        """It shows each batch, unless a subclass has the last word."""
        return super()._needs_chunks and not is_stock(self.lm.generate_until)

    def window(self, is_capped: bool) -> Window | None:
        lm, size = self.lm, self.lm.max_length
        counter = TokenCounter(lm.tokenizer, lambda text: lm.tok_batch_encode([text])[0][0])
        truncates_at = lm.tokenizer.model_max_length if lm.truncation else size
        shared = size if lm.backend == "causal" else None
        return Window(counter, size, shared, prompt_only=min(size, truncates_at))

    def request(self, generation: Generation) -> Generation:
        config = self._generation_config
        plain = {
            key: value
            for key, value in PLAIN_DECODING.items()
            if key not in generation and getattr(config, key, None) not in (None, value)
        }
        self.corrections += (f"{key}={value:g}" for key, value in plain.items())
        self.corrections += ["no max_new_tokens"] * bool(getattr(config, "max_new_tokens", None))
        if self.lm.backend != "causal":
            # `hf` adds the prompt's length to an encoder-decoder's reply unless given this.
            plain["max_length"] = normalize_gen_kwargs(generation)["max_gen_toks"] + 1
        return plain | generation

    def forced(self, generation: Generation, replies: list[Reply]) -> Generation:
        if not normalize_gen_kwargs(generation)["do_sample"]:
            return {}
        keys = ("top_k", "top_p", "min_p", "typical_p")
        own = {key: getattr(self._generation_config, key, None) for key in keys}
        own["top_k"] = TRANSFORMERS_TOP_K if own["top_k"] is None else own["top_k"]
        return {key: value for key, value in own.items() if value and key not in generation}

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        return count_bos(self.lm.tokenizer, self.lm.tok_batch_encode([prompt])[0][0], prompt)

    @contextmanager
    def _generating(self, watch: Callable[[list[Any]], None]) -> Iterator[None]:
        """Each output is the number of a prompt's tokens, and the tokens of its reply."""

        def watch_tensors(sequences: Any, options: dict[str, Any]) -> None:
            if (mask := options.get("attention_mask")) is not None and hasattr(sequences, "tolist"):
                start = mask.shape[1] if self.lm.backend == "causal" else 1
                watch(list(zip(mask.sum(1).tolist(), sequences[:, start:].tolist(), strict=False)))

        # These changes last only while the model generates, so no failure can leave one behind.
        with ExitStack() as changes:
            changes.enter_context(watching_engine(self.lm, watch_tensors))
            if getattr(config := self._generation_config, "max_new_tokens", None):
                # `hf` drops this key from a request, so only the model's own config can unset it.
                changes.enter_context(with_attribute(config, "max_new_tokens", None))
            if self.lm.backend != "causal":
                changes.enter_context(hf_silenced())
            yield

    def _reply(self, output: Any, text: str, generation: Generation) -> Reply:
        (prompt_tokens, generated), lm = output, self.lm
        configured = getattr(self._generation_config, "eos_token_id", None)
        ends = {lm.eot_token_id, lm.tokenizer.pad_token_id}
        ends.update(configured if isinstance(configured, list) else [configured])
        tokens = list(takewhile(lambda token: token not in ends, generated))
        plain, whole = lm.tok_decode(tokens), self._with_special_tokens(tokens)
        limit = normalize_gen_kwargs(generation, lm.max_gen_toks)["max_gen_toks"]
        early: Ending | None = "settled" if self.is_fast else None
        ending: Ending | None = "length" if len(tokens) >= limit else early
        if len(tokens) < len(generated) or any(stop in plain for stop in stops_of(generation)):
            ending = "stop"
        reply = Reply(text, None, ending, prompt_tokens, min(len(tokens) + 1, len(generated)))

        if not (start := self._answer_start(tokens)):
            return replace(reply, with_special_tokens=None if whole == plain else whole)
        # `hf` looks for a string in text without special tokens, and so misses one that is special.
        if isinstance(self.think_end_token, str) and self.think_end_token not in plain:
            answer = lm.tok_decode(tokens[start:]).lstrip()
            text = postprocess_generated_text(answer, stops_of(generation), None)
        return replace(reply, text=text, reasoning=lm.tok_decode(tokens[:start]))

    def _answer_start(self, tokens: list[int]) -> int:
        """How many tokens there are up to the end of the last `think_end_token`."""
        end = self.think_end_token
        if not isinstance(end, str):
            return len(tokens) - tokens[::-1].index(end) if end in tokens else 0

        def ends_within(size: int) -> int:
            return self._with_special_tokens(tokens[:size]).count(end)

        return bisect_left(range(len(tokens)), ends_within(len(tokens)), key=ends_within)

    def _with_special_tokens(self, tokens: list[int]) -> str:
        return str(self.lm.tok_decode(tokens, skip_special_tokens=False))

    @property
    def _seed(self) -> Any:
        return self.evaluation.seeds[-1]

    @property
    def _generation_config(self) -> Any:
        return getattr(self.lm.model, "generation_config", None)
