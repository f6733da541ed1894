"""Find a model's tokenizer and config from its arguments alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..messages import first_words_of
from ..records.setting import positive
from ..records.tokenizer import Tokenizer

# The model args that also decide which files of a name are loaded, and how.
_LOADING_KEYS = ("revision", "subfolder", "trust_remote_code", "add_bos_token")


class FoundTokenizer(NamedTuple):
    """The result of looking for a tokenizer."""

    tokenizer: Tokenizer | None
    why_none: str = ""  # words that can follow "No tokenizer"


NO_TOKENIZER_NAMED = FoundTokenizer(None, "is named")


class Loaded(NamedTuple):
    """A tokenizer or a config, or None and the error that prevented it."""

    value: Any
    failure: str = ""


class HubLoader:
    """Loads tokenizers and configs from the Hub or from a folder, and each of them only once."""

    def __init__(self) -> None:
        self._loaded: dict[str, Loaded] = {}

    def load(self, auto_class: str, name: str, options: Mapping[str, object]) -> Loaded:
        """`auto_class` names one of transformers' classes, such as `AutoTokenizer`."""
        key = repr((auto_class, name, options))
        if key not in self._loaded:
            self._loaded[key] = _from_pretrained(auto_class, name, options)
        return self._loaded[key]


def _from_pretrained(auto_class: str, name: str, options: Mapping[str, object]) -> Loaded:
    try:
        import transformers

        return Loaded(getattr(transformers, auto_class).from_pretrained(name, **options))
    except Exception as error:  # An API's model name can be anything, and fails in as many ways.
        return Loaded(None, first_words_of(error))


@dataclass(frozen=True)
class ModelArgs:
    """What the user said of the model: lm-eval's model args, and a task's metadata over them."""

    args: Mapping[str, Any]
    hub: HubLoader = field(default_factory=HubLoader)

    def get(self, key: str) -> Any:
        return self.args.get(key)

    @property
    def model(self) -> object:
        """The model's name. From Python, it may be the model itself."""
        return self.get("pretrained") or self.get("model")

    def window(self) -> int | None:
        """The window that the user gave, in tokens."""
        for key in ("max_length", "max_model_len"):
            if self.get(key):
                return positive(key, self.get(key))
        return None

    def tokenizer(self, default_name: str | None = None) -> FoundTokenizer:
        """The tokenizer that the user named, or else that of `default_name` or of the model."""
        name_of_model = getattr(self.model, "name_or_path", self.model)
        source = self.get("tokenizer") or default_name or name_of_model
        if callable(source):  # From Python, it may be the tokenizer itself.
            return FoundTokenizer(source)
        if not source:
            return NO_TOKENIZER_NAMED
        loaded = self._load("AutoTokenizer", str(source))
        if loaded.value is not None:
            return FoundTokenizer(loaded.value)
        return FoundTokenizer(None, why_none=f"could be loaded for {source!r} ({loaded.failure})")

    def config(self, source: object) -> object:
        """The transformers config of a name or of a model object. None if it has none."""
        if callable(source):
            return getattr(source, "config", None)
        if not source:
            return None
        return self._load("AutoConfig", str(source)).value

    def _load(self, auto_class: str, name: str) -> Loaded:
        options = {key: self.get(key) for key in _LOADING_KEYS if self.get(key) is not None}
        return self.hub.load(auto_class, name, options)
