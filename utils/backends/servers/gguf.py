"""The backend for lm-eval's `gguf`, which is a client of llama.cpp's server."""

from functools import cached_property

from ...adapter.model_types import ApiModel
from ...records.generation import PLACEHOLDER_STOP
from ...records.model_args import model_name_in
from .server import Server

_OPTIONS_OF_A_SERVER = ("num_concurrent", "max_retries", "timeout")


class Gguf(Server):
    """`gguf` sends no reply length and has no timeout, so `local-completions` stands in for it."""

    @cached_property
    def api(self) -> ApiModel:
        from lm_eval.models.openai_completions import LocalCompletionsAPI

        given = self.given.args
        stand_in: ApiModel = LocalCompletionsAPI(
            base_url=f"{self.lm.base_url.rstrip('/')}/v1/completions",
            tokenizer_backend=None,
            max_length=int(self.lm.max_length),
            eos_string=PLACEHOLDER_STOP,
            header={"Accept": "application/json"},  # Without one, it would send OpenAI's key.
            **{key: given[key] for key in _OPTIONS_OF_A_SERVER if key in given},
        )
        return stand_in

    def model_name(self) -> str | None:
        return model_name_in(self.given.args)
