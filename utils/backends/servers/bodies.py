"""Make the JSON body of a request, as lm-eval's API backend would, less that backend's faults."""

from dataclasses import dataclass
from typing import Any

from ...adapter.model_types import ApiModel
from ...adapter.models import api_options, request_body
from ...messages import SeekqaError
from ...records.generation import PLACEHOLDER_STOP, Generation, stops_of
from ...records.prompt import Prompt
from ...records.request import Request
from ...records.tokenizer import is_of_transformers
from ..tokens import ids_with_one_bos
from .kinds.kind import Body

BRIEF_REPLY = {"max_gen_toks": 16, "until": [PLACEHOLDER_STOP]}
_MOST_STOPS = 4  # in OpenAI's API


def takes_messages(api: ApiModel) -> bool:
    """Whether it is a chat API. Its class does not say, but the body of a request shows it."""
    try:
        body = request_body(api, BRIEF_REPLY, [{"role": "", "content": ""}], seed=0)
    except (TypeError, LookupError, AttributeError):  # A subclass may want other input.
        return False
    return "messages" in body


@dataclass(frozen=True)
class BodyMaker:
    """Makes the bodies of one task's requests."""

    api: ApiModel
    is_chat: bool
    seed: int
    adds_bos: bool  # false only if the user has turned it off
    sends_token_ids: bool  # If false, prompts go as text or as messages.
    window: int | None = None  # to which token ids are cut

    @property
    def greeting(self) -> Request:
        """A tiny request, which any working server answers."""
        prompt: Prompt = "Hello"
        if self.is_chat:
            prompt = self.api.apply_chat_template([{"role": "user", "content": "Hello"}])
        return Request(prompt, BRIEF_REPLY)

    def body(self, prompts: list[Prompt], generation: Generation) -> Body:
        inputs = self.inputs(prompts, generation)
        messages = self.api.create_message(inputs)
        if self._sends_text_for_ids and len(inputs) == 1:  # Not every server takes a list.
            messages = inputs[0]
        body = request_body(self.api, generation, messages, self.seed)
        # lm-eval takes any name with a 5 in it, such as Qwen2.5, for a model of OpenAI's that
        # accepts neither of these fields. If a server really refuses one, it says so.
        if "max_completion_tokens" in body and "stop" not in body:
            body["stop"] = stops_of(generation)[:_MOST_STOPS]
            body["temperature"] = generation.get("temperature", 0)
        return {key: value for key, value in body.items() if value is not None}

    def inputs(self, prompts: list[Prompt], generation: Generation) -> list[Any]:
        """The prompts as the API backend takes them: as they are, or as lists of token ids."""
        if self.is_chat and isinstance(prompts[0], str):
            raise SeekqaError("A chat API takes messages. Add --apply_chat_template.")
        if not self.is_chat and not self.sends_token_ids and not isinstance(prompts[0], str):
            raise SeekqaError(
                "This route takes text, and there is no tokenizer to apply a chat template. Use "
                "local-chat-completions on the chat route, or add tokenizer=NAME to --model_args."
            )
        if self._sends_text_for_ids:
            return [self._without_bos(str(prompt)) for prompt in prompts]
        if not self.sends_token_ids:
            return prompts
        encoded = [self.encode(prompt) for prompt in prompts]
        if self.window is None:
            return encoded
        # As lm-eval does, cut the start off a prompt that no task has fitted, and spare one token.
        reply_length = generation.get("max_gen_toks", api_options(self.api).reply_length)
        room = self.window - 1 - reply_length
        return [ids[-room:] for ids in encoded]

    def encode(self, prompt: Any) -> list[int]:
        """A prompt's ids. lm-eval's own would have no BOS token, or two after a chat template."""
        tokenizer = self.api.tokenizer
        if tokenizer is not None and is_of_transformers(tokenizer) and self.adds_bos:
            return ids_with_one_bos(tokenizer, prompt)
        return list(self.api.tok_encode(prompt))

    @property
    def _sends_text_for_ids(self) -> bool:
        """Whether lm-eval's class would send token ids, which this server does not take."""
        return bool(self.api.tokenized_requests) and not self.sends_token_ids

    def _without_bos(self, text: str) -> str:
        """The text less a chat template's BOS token, if the server's tokenizer will add one."""
        tokenizer = self.api.tokenizer
        bos = getattr(tokenizer, "bos_token", None)
        if tokenizer is None or not bos:
            return text
        adds_bos = tokenizer.decode(tokenizer.encode("")).startswith(bos)
        return text.removeprefix(bos) if adds_bos else text
