"""vLLM's server, and SGLang's, which describes itself in the same way."""

from ....records.prompt import Prompt, messages_of
from ...counting import PromptCounter
from ...estimates import EstimatingCounter
from .kind import Body, Entry, Inquiry, ServerKind, Stated, hash_of_weights, window_in


class Vllm(ServerKind):
    """It gives the window as `max_model_len`, and the model's path or Hub name as `root`."""

    name = "vllm"

    def recognises(self, entry: Entry, server: Inquiry) -> bool:
        return entry.get("owned_by") == self.name

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        return Stated(
            self,
            window_in(entry),
            source=entry.get("root"),
            weights=hash_of_weights(entry),
            penalty_field="repetition_penalty",
        )

    def counter(self, server: Inquiry, fields: Body) -> PromptCounter | None:
        """Its route `/tokenize` applies the chat template too, but gives no token's place."""

        def count(prompt: Prompt) -> int | None:
            asked = (
                {"prompt": prompt} if isinstance(prompt, str) else {"messages": messages_of(prompt)}
            )
            found: int | None = server.post("/tokenize", fields | asked).get("count")
            return found

        if not count([{"role": "user", "content": "?"}]) and not count("?"):
            return None
        return EstimatingCounter(count, method="server", is_count_cheap=True)


class SGLang(Vllm):
    """Only its name differs."""

    name = "sglang"
