"""What a kind of server is: how it is known, what it can be asked, and which fields it takes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ....records.generation import Generation
from ....records.hashing import short_hash
from ...counting import PromptCounter
from ...weights import stamps_of

Entry = dict[str, Any]  # what a server lists of one model, as in /v1/models
Body = dict[str, Any]  # a request's JSON

# The names under which servers give their window.
_WINDOW_KEYS = ("max_model_len", "n_ctx", "context_length")


class Inquiry(Protocol):
    """A server that can be asked about itself. A path starts at its root, as `/props` does."""

    def page(self, path: str) -> dict[str, Any]:
        """The JSON object at a path. Empty if the server has none there."""

    def post(self, path: str, body: Body) -> dict[str, Any]:
        """The JSON object that the server returns for this body. Empty if it has no such route."""

    def load_model(self) -> None:
        """Wait for a first reply, before which some servers load no model."""


@dataclass(frozen=True)
class Stated:
    """What a server says of itself and of the model. None stands for what it does not say."""

    kind: "ServerKind"
    window: int | None = None
    source: str | None = None  # a Hub name or folder that may hold the model's tokenizer and config
    weights: str | None = None  # a hash of all that it says of them
    is_chat_model: bool | None = None
    # The field that turns off its repetition penalty. Other servers refuse or misread such a field.
    penalty_field: str | None = None
    forced: Generation = field(default_factory=dict)  # what it does whatever it is sent


class Posting(NamedTuple):
    """What is posted for a request, and where."""

    body: Body
    path: str | None = None  # from the server's root; None stands for the user's `base_url`


class ServerKind:
    """This class itself stands for any server that is of no known kind, such as a paid API."""

    name: str | None = None  # as a run saves it
    takes_token_ids = True  # as far as is known before it has refused any
    has_window_of_config = False  # whether its window is the one in the model's config

    def recognises(self, entry: Entry, server: Inquiry) -> bool:
        """Whether the server that lists a model as `entry` is of this kind."""
        return False

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        """All that the server tells of the model that it lists as `entry`."""
        return Stated(self, window_in(entry), source=entry.get("root"))

    def posting(self, body: Body) -> Posting:
        """What to post for a request that has this body in lm-eval's API."""
        return Posting(body)

    def counter(self, server: Inquiry, fields: Body) -> PromptCounter | None:
        """A counter of prompts' tokens that uses the server's routes for that, if it has any.

        `fields` are those of a request that may change its prompt, such as the model's name.
        """
        return None


def window_in(facts: Entry) -> int | None:
    for key in _WINDOW_KEYS:
        size = facts.get(key)
        if isinstance(size, int) and size > 0:
            return size
    return None


def hash_of_weights(facts: Entry) -> str:
    """A hash of the model's path and size, and of its files if the server is on this machine."""
    path = facts.get("root")
    stated = [path or facts["id"], facts.get("n_params"), facts.get("size"), facts.get("digest")]
    return short_hash([stated, stamps_of(path)])
