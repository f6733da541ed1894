"""Make the model for `seekqa run`, so that a failure ends in one line with the remedy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lm_eval.api.model import LM
from lm_eval.api.registry import get_model

from ..messages import SeekqaError, first_words_of
from ..records.credentials import Secrets
from .hf_loading import construct_as_saved

_HF_CLASS = "lm_eval.models.huggingface.HFLM"
# The extra of lm-eval's that has what a backend needs. Most others have one of their own name.
_EXTRAS = {"hf-fast": "hf", "hf-auto": "hf", "huggingface": "hf"}


@dataclass(frozen=True)
class ModelMaker:
    """Stands in for the class that lm-eval's registry gives for a backend's name."""

    backend: str

    def create_from_arg_obj(self, model_args: Mapping[str, Any], flags: Mapping[str, Any]) -> LM:
        """lm-eval's command calls this, with flags such as `device` that are None if not given."""
        is_api = "completions" in self.backend or "chat" in self.backend
        extra = "api" if is_api else _EXTRAS.get(self.backend, self.backend)
        try:
            with needing_extra(extra):
                return _construct(get_model(self.backend), model_args, flags)
        except SeekqaError:
            raise
        except Exception as error:  # Each backend has errors of its own.
            cause = Secrets(model_args).hidden(first_words_of(error))
            raise SeekqaError(
                f"lm-eval cannot make its backend {self.backend} ({cause}). Check --model and "
                "--model_args."
            ) from error


def _construct(model_class: Any, model_args: Mapping[str, Any], flags: Mapping[str, Any]) -> LM:
    if f"{model_class.__module__}.{model_class.__name__}" != _HF_CLASS:
        return model_class.create_from_arg_obj(model_args, flags)
    given_flags = {name: value for name, value in flags.items() if value is not None}
    lm = model_class.__new__(model_class)
    construct_as_saved(lm, lm.__init__, **model_args, **given_flags)
    return lm


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Within the block, a package that is not installed is blamed on this extra of lm-eval's."""
    try:
        yield
    except ImportError as error:
        raise SeekqaError(
            f"A package that this model needs is missing ({first_words_of(error)}). "
            f"Run: pip install 'lm-eval[{extra}]'"
        ) from error
