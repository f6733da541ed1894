"""LiteLLM's proxy."""

from .kind import Entry, Inquiry, ServerKind, Stated

# The providers whose servers have a repetition penalty of their own, with the field for it. The
# proxy passes on any field that it does not know.
_PENALTY_FIELDS = {
    "ollama": "repeat_penalty",
    "ollama_chat": "repeat_penalty",
    "hosted_vllm": "repetition_penalty",
}


class LiteLLM(ServerKind):
    """It tells which provider stands behind each name, but not what window that server has."""

    name = "litellm"

    def recognises(self, entry: Entry, server: Inquiry) -> bool:
        """It gives "openai" as the owner of every model, whichever its provider is."""
        return entry.get("owned_by") == "openai" and bool(_providers(entry, server))

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        fields = {_PENALTY_FIELDS.get(provider) for provider in _providers(entry, server)}
        return Stated(self, penalty_field=fields.pop() if len(fields) == 1 else None)


def _providers(entry: Entry, server: Inquiry) -> list[str]:
    """For each server behind the model's name, its provider, as in `ollama_chat/smol`."""
    return [
        deployment["litellm_params"]["model"].partition("/")[0]
        for deployment in server.page("/model/info").get("data", [])
        if deployment.get("model_name") == entry["id"]
    ]
