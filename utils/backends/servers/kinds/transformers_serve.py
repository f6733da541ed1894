"""The server of transformers, which `transformers serve` starts."""

from .kind import Entry, Inquiry, ServerKind, Stated


class TransformersServe(ServerKind):
    """It states no window, and runs a prompt of any length. Its model's name is a real one."""

    name = "transformers"
    takes_token_ids = False
    has_window_of_config = True

    def recognises(self, entry: Entry, server: Inquiry) -> bool:
        status = entry.get("status")
        return isinstance(status, dict) and status.get("value") in ("loaded", "unloaded")

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        name, _, _revision = entry["id"].partition("@")
        return Stated(self, source=name)
