"""llama.cpp's `llama-server`."""

from itertools import accumulate
from typing import Any

from ....checkpoints.tokenizers import has_name_of_chat_model
from ....messages import SeekqaError
from ....records.prompt import Prompt, messages_of
from ...counting import PromptCounter, Tokens
from .kind import Body, Entry, Inquiry, ServerKind, Stated, hash_of_weights, window_in

_CHATML_END = "<|im_end|>"
_PLACE = "seekqa-message-marker"


class LlamaCpp(ServerKind):
    """Its model is a GGUF file, from which no tokenizer is loaded. But it tokenizes on request."""

    name = "llama.cpp"

    def recognises(self, entry: Entry, server: Inquiry) -> bool:
        return entry.get("owned_by") == "llamacpp"

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        props = server.page("/props")  # It is empty behind a proxy that passes on only /v1.
        facts = entry | {"root": props.get("model_path")}
        window = props.get("default_generation_settings", {}).get("n_ctx") or window_in(entry)
        # For a model without a template it falls back on ChatML, whose end token is not the
        # model's.
        has_foreign_template = (
            _CHATML_END in props.get("chat_template", "") and props.get("eos_token") != _CHATML_END
        )
        return Stated(
            self,
            window,
            weights=hash_of_weights(facts),
            is_chat_model=not has_foreign_template or has_name_of_chat_model(entry["id"]),
            penalty_field="repeat_penalty",
        )

    def counter(self, server: Inquiry, fields: Body) -> PromptCounter | None:
        if not server.post("/tokenize", fields | {"content": "?"}).get("tokens"):
            return None
        return _LlamaCppCounter(server, fields)


class _LlamaCppCounter(PromptCounter):
    """Counts as exactly as the model's own tokenizer would, with one request for each count."""

    method = "server"

    def __init__(self, server: Inquiry, fields: Body) -> None:
        self._server = server
        self._fields = fields
        self._frames: dict[tuple[str, ...], str] = {}  # each applied template, by its chat's roles

    def text_of(self, prompt: Prompt) -> str:
        """The server applies its template once, to markers. The messages take their places."""
        if isinstance(prompt, str):
            return prompt
        messages = messages_of(prompt)
        roles = tuple(message["role"] for message in messages)
        if roles not in self._frames:
            marked = [
                {"role": role, "content": f"[{_PLACE}-{place}]"} for place, role in enumerate(roles)
            ]
            self._frames[roles] = self._ask("/apply-template", {"messages": marked}, "prompt")
        text = self._frames[roles]
        for place, message in enumerate(messages):
            text = text.replace(f"[{_PLACE}-{place}]", message["content"], 1)
        return text

    def encode(self, prompt: Prompt) -> Tokens:
        text = self.text_of(prompt)
        asked = {"content": text, "add_special": True, "with_pieces": True}
        tokens = self._ask("/tokenize", asked, "tokens")
        if not all(isinstance(token, dict) for token in tokens):  # An old release gives only ids.
            return Tokens(text, len(tokens), starts=None)
        return Tokens(text, len(tokens), _starts_in(text, [token["piece"] for token in tokens]))

    def _ask(self, path: str, body: Body, key: str) -> Any:
        response = self._server.post(path, self._fields | body)
        if key not in response:
            raise SeekqaError(
                f"The server does not answer at {path}, by which prompts are fitted. Repeat the "
                "command, or add tokenizer=NAME to --metadata."
            )
        return response[key]


def _starts_in(text: str, pieces: list[str | list[int]]) -> list[int]:
    """Where in the text each piece starts. A piece that splits a character is a list of bytes.

    They are lined up from the text's end, since the first pieces may be a BOS token or a space that
    the text does not have.
    """
    character_of_byte = [place for place, char in enumerate(text) for _ in char.encode()]
    sizes = [len(piece.encode()) if isinstance(piece, str) else len(piece) for piece in pieces]
    bytes_from_end = list(accumulate(reversed(sizes)))
    total = len(character_of_byte)
    return [character_of_byte[-size] for size in reversed(bytes_from_end) if 0 < size <= total]
