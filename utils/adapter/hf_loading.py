"""Make lm-eval's `hf` backend load a checkpoint as transformers and peft do by themselves.

Left to itself, its constructor differs from them in four ways:

- It calls `tie_weights()`, which replaces an output layer that was saved apart, such as flan-t5's.
- It takes an adapter's tokenizer and chat template from the base model.
- It resizes an adapter's embeddings to that tokenizer, and cannot take an adapter as `pretrained`.
- It drops the report on weights that were missing, and that are therefore random.
"""

import gc
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

from ..checkpoints.adapters import with_adapter
from ..checkpoints.files import adapter_base, has_tokenizer
from ..checkpoints.weights import LoadReport, Network
from ..messages import SeekqaError, first_words_of
from .contract import required

# Of each model object that was constructed here: the report on its model, and on any adapter.
_reports: WeakKeyDictionary[object, list[LoadReport]] = WeakKeyDictionary()


def load_reports(lm: object) -> list[LoadReport] | None:
    """The reports on what was loaded. None if the object was not made by `construct_as_saved`."""
    return _reports.get(lm)


def construct_as_saved(
    lm: Any, constructor: Callable[..., None], pretrained: object, *args: object, **options: Any
) -> None:
    """Call the constructor of `hf` or of a subclass, which is bound to `lm`, with its arguments."""
    base = None
    if isinstance(pretrained, str) and not options.get("peft"):
        base = adapter_base(pretrained)
    if base is not None:
        options["peft"] = pretrained
        pretrained = base.name
        if base.revision:
            options.setdefault("revision", base.revision)

    with ExitStack() as patches:
        steps = _LoadingSteps(lm, options.get("peft"), patches)
        patches.enter_context(patch.object(lm, "_create_tokenizer", steps.create_tokenizer))
        patches.enter_context(patch.object(lm, "_create_model", steps.create_model))
        try:
            constructor(pretrained, *args, **options)
        except SeekqaError:
            raise
        except Exception as error:  # A checkpoint can be wrong in any way.
            raise _cannot_load(pretrained, options.get("peft"), error) from error
    _reports[lm] = steps.reports


def reload_as_saved(lm: Any, model_args: Mapping[str, Any]) -> None:
    """Load the model anew into an object that lm-eval has already made from these arguments.

    It must stay the same object, since lm-eval holds it and its methods.
    """
    import torch
    from accelerate.utils.memory import clear_device_cache

    flags = {
        "batch_size": lm.batch_size,
        "max_batch_size": lm.max_batch_size,
        "device": str(lm.device),
    }
    cache_hook = lm.cache_hook
    required(lm, "_model")
    del lm._model  # Two copies may not fit into memory.
    gc.collect()
    clear_device_cache()
    with torch.random.fork_rng(devices=[]):  # Loading draws numbers, which would change samples.
        construct_as_saved(lm, lm.__init__, **flags | dict(model_args))
    lm.cache_hook = cache_hook


class _LoadingSteps:
    """Stands in for two private methods of `hf` while its constructor runs."""

    def __init__(self, lm: Any, adapter: str | None, patches: ExitStack) -> None:
        """Any further patch goes on `patches`, which are undone when the constructor returns."""
        self._lm = lm
        self._adapter = adapter
        self._patches = patches
        self._create_stock_tokenizer = required(lm, "_create_tokenizer")
        self._create_stock_model = required(lm, "_create_model")
        self.reports: list[LoadReport] = []

    def create_tokenizer(self, pretrained: object, tokenizer: object, **options: Any) -> None:
        """`hf` calls this for a model that is given by name, and for one that is given loaded."""
        if not tokenizer and self._adapter and has_tokenizer(self._adapter):
            tokenizer = self._adapter
            options["subfolder"] = ""  # That is the base model's.
        try:
            self._create_stock_tokenizer(pretrained, tokenizer, **options)
        except Exception as error:  # Each class of tokenizer fails in its own way.
            raise no_tokenizer(tokenizer or pretrained, first_words_of(error)) from error
        if not isinstance(pretrained, str):
            self._keep_weights_as_they_are(pretrained)

    def create_model(self, **options: Any) -> None:
        """`hf` calls this only for a model that is given by name."""
        lm = self._lm
        if not options.get("delta"):  # With both, `hf` is left to raise its error.
            options["peft"] = None
        reporting = _ReportingAutoClass(required(lm, "AUTO_MODEL_CLASS"), self.reports)
        with patch.object(lm, "AUTO_MODEL_CLASS", reporting):
            self._create_stock_model(**options)
        if self._adapter:
            lm._model, report = with_adapter(
                lm._model, self._adapter, options.get("revision"), len(lm.tokenizer)
            )
            self.reports.append(report)
        self._keep_weights_as_they_are(lm._model)

    def _keep_weights_as_they_are(self, network: Network) -> None:
        self._patches.enter_context(patch.object(network, "tie_weights", lambda: None, create=True))


class _ReportingAutoClass:
    """Stands in for a class such as `AutoModelForCausalLM`, and collects a report on each load."""

    def __init__(self, auto_class: Any, reports: list[LoadReport]) -> None:
        self._auto_class = auto_class
        self._reports = reports

    def from_pretrained(self, name: str, **options: object) -> Network:
        network, loading_info = self._auto_class.from_pretrained(
            name, output_loading_info=True, **options
        )
        self._reports.append(LoadReport.of_model(name, network, loading_info))
        return network


def no_tokenizer(checkpoint: object, cause: str) -> SeekqaError:
    name = checkpoint if isinstance(checkpoint, str) else "The model"
    return SeekqaError(
        f"{name} has no tokenizer that can be loaded ({cause}). Save the tokenizer beside the "
        "model, or name it with tokenizer=NAME in --model_args."
    )


def _cannot_load(pretrained: object, adapter: str | None, error: Exception) -> SeekqaError:
    name = pretrained if isinstance(pretrained, str) else "the model"
    remedy = "Check its name, that its files are whole, and --model_args"
    if adapter:
        name = f"{name} with the adapter {adapter}"
        remedy += ", where pretrained=NAME chooses another base model"
    if isinstance(error, ModuleNotFoundError):
        remedy = f"Run: pip install {error.name}"
    return SeekqaError(f"Cannot load {name} ({first_words_of(error)}). {remedy}.")
