"""Ollama."""

from ....messages import SeekqaError
from ....records.hashing import short_hash
from ....records.setting import UNKNOWN
from .kind import Body, Entry, Inquiry, Posting, ServerKind, Stated, window_in

# OpenAI's names of fields, with Ollama's for those options. Any other field keeps its name.
_OPTION_NAMES = {"max_tokens": "num_predict", "max_completion_tokens": "num_predict"}
_NO_OPTIONS = ("model", "messages", "prompt", "chat_template_kwargs", "reasoning_effort")


class Ollama(ServerKind):
    """It is asked by its own routes, since those that imitate OpenAI's would change the score.

    There, it applies a repetition penalty that no field turns off. It drops the messages and cuts
    the text that do not fit its window. And it wraps even a plain prompt in the chat template.
    """

    name = "ollama"
    takes_token_ids = False

    def recognises(self, entry: Entry, server: Inquiry) -> bool:
        """Its `owned_by` is only the first part of the model's name."""
        return "models" in server.page("/api/ps")

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        server.load_model()  # It gives the window and the digest only of a model that is loaded.
        facts = dict(entry)
        for loaded in server.page("/api/ps")["models"] or []:
            if entry["id"] in loaded.values():
                facts |= loaded
        # The empty list is part of the hashes that saved runs have.
        weights = short_hash([[facts.get("digest")], []])
        return Stated(self, window_in(facts), weights=weights, penalty_field="repeat_penalty")

    def posting(self, body: Body) -> Posting:
        options = {
            _OPTION_NAMES.get(key, key): value
            for key, value in body.items()
            if key not in _NO_OPTIONS
        }
        own = {"model": body.get("model"), "options": options, "stream": False}
        own |= {"truncate": False, "shift": False}  # A prompt that is too long is then an error.
        think = _wanted_thinking(body)
        if think is not None:
            own["think"] = think
        if "messages" in body:
            return Posting(own | {"messages": body["messages"]}, "/api/chat")
        prompts = body["prompt"]
        if isinstance(prompts, list) and len(prompts) > 1:
            raise SeekqaError("Ollama takes one prompt in a request. Leave out --batch_size.")
        prompt = prompts[0] if isinstance(prompts, list) else prompts
        return Posting(own | {"prompt": prompt, "raw": True}, "/api/generate")


class OllamaBehindProxy(ServerKind):
    """Only the routes that imitate OpenAI's can be reached, so its repetition penalty stays on."""

    name = "ollama"
    takes_token_ids = False

    def recognises(self, entry: Entry, server: Inquiry) -> bool:
        return entry.get("owned_by") == "library"

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        return Stated(self, forced={"repeat_penalty": UNKNOWN})

    def posting(self, body: Body) -> Posting:
        changed = dict(body)
        if "max_completion_tokens" in changed:  # which it would ignore
            changed["max_tokens"] = changed.pop("max_completion_tokens")
        think = _wanted_thinking(body)
        if think is False:
            changed["reasoning_effort"] = "none"
        elif isinstance(think, str):
            changed["reasoning_effort"] = think
        return Posting(changed)


def _wanted_thinking(body: Body) -> bool | str | None:
    """Whether the request wants the model to think, or how hard. None if it does not say."""
    arguments = dict(body.get("chat_template_kwargs", {}))
    switch: bool | None = arguments.pop("enable_thinking", None)
    effort: str | None = arguments.pop("reasoning_effort", body.get("reasoning_effort"))
    if arguments:
        raise SeekqaError(
            f"Ollama would ignore {', '.join(arguments)} in chat_template_args. Leave that out."
        )
    if switch is False or effort == "none":
        return False
    return effort or switch
