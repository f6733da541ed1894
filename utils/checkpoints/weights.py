"""Judge transformers' or peft's report on the weights that it has loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Network = Any  # a torch module, as transformers and peft make them

# What stands before a weight's name if a wrapper was saved in place of the model inside it.
_WRAPPER_NAMES = ("_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")


@dataclass(frozen=True)
class LoadReport:
    """The names of the weights in which a checkpoint and the model made from it do not agree."""

    checkpoint: str
    missing: list[str]  # The model has these, with random values.
    left_over: list[str]  # The checkpoint has these, and the model would need them to be the same.

    @classmethod
    def of_model(
        cls, checkpoint: str, network: Network, loading_info: Mapping[str, Iterable[Any]]
    ) -> "LoadReport":
        """From what transformers' `from_pretrained` gives with `output_loading_info`."""
        # A weight of the wrong shape is listed with both shapes, or in older releases by name.
        misshapen = [
            key if isinstance(key, str) else key[0] for key in loading_info["mismatched_keys"]
        ]
        missing = sorted([*loading_info["missing_keys"], *misshapen])
        unexpected = sorted(loading_info["unexpected_keys"])
        if missing:  # The others are then likely the same weights, under wrong names.
            return cls(checkpoint, missing, unexpected)
        return cls(checkpoint, [], [name for name in unexpected if _belongs_in(network, name)])

    def problem(self) -> str | None:
        """In words, what was not loaded and what to do about it. None if all was."""
        if self.missing:
            fact = (
                f"{self.checkpoint} lacks {len(self.missing)} of its model's weights, such as "
                f"{self.missing[0]}, so they are untrained"
            )
        elif self.left_over:
            fact = (
                f"{self.checkpoint} has {len(self.left_over)} weights for which its model has no "
                f"place, such as {self.left_over[0]}"
            )
        else:
            return None
        return f"{fact}. {self._remedy()}"

    def _remedy(self) -> str:
        parts_of_names = {part for name in self.left_over for part in name.split(".")}
        for wrapper in _WRAPPER_NAMES:
            if wrapper in parts_of_names:
                return (
                    f"Its names have `{wrapper}.` in them, as after torch.compile or parallel "
                    "training: remove that from each name, or save the unwrapped model"
                )
        if "base_layer" in parts_of_names:
            return "It has an adapter's layers: save the model after merge_and_unload()"
        return "Save the whole model again with save_pretrained, or correct its config"


def _belongs_in(network: Network, name: str) -> bool:
    """Whether a weight that the model has no place for was part of what it computes.

    Checkpoints hold harmless extras: a value head or a vision tower beside the model, and buffers
    of older releases such as `h.0.attn.masked_bias`. A weight matters if it is

    - one more of a module that has its own, as `q_proj.bias` is beside `q_proj.weight`, or
    - in an unknown module among the layers, as `layers.12.mlp.weight` is if there are 12.
    """
    import torch

    parts = name.split(".")
    # A checkpoint of the bare model leaves out the first part of each name.
    module = network if hasattr(network, parts[0]) else network.base_model
    is_among_layers = False
    while len(parts) > 1 and parts[0] in dict(module.named_children()):
        module = module.get_submodule(parts.pop(0))
        is_among_layers = is_among_layers or isinstance(module, torch.nn.ModuleList)
    has_own_weight = hasattr(module, "weight")
    is_in_unknown_module = len(parts) > 1
    return has_own_weight or (is_among_layers and is_in_unknown_module)


def wrongly_tied(network: Network) -> list[str]:
    """The weights, such as an output layer's, that were saved apart and have since been tied.

    flan-t5's config says that the two are tied, but its checkpoint has both. transformers then
    keeps both, and strikes the pair from its list of tied weights. A later `tie_weights()` ties
    them nonetheless, and leaves that list as it is.
    """
    listed = getattr(network, "all_tied_weights_keys", None)
    if listed is None:  # Before version 5, transformers goes by the config alone.
        return []
    by_config = network.get_expanded_tied_weights_keys(all_submodels=True)
    return [
        target
        for target, source in by_config.items()
        if target not in listed and _weight(network, target) is _weight(network, source)
    ]


def restore(network: Network, saved: Network, names: list[str]) -> None:
    """Give a model these weights of another, which has just been loaded from its checkpoint."""
    for name in names:
        weight = _weight(saved, name)
        weight.data = weight.data.to(_weight(network, name))  # onto its device, and in its dtype
        module_name, _, attribute = name.rpartition(".")
        setattr(network.get_submodule(module_name), attribute, weight)


def _weight(network: Network, name: str) -> Any:
    module_name, _, attribute = name.rpartition(".")
    return getattr(network.get_submodule(module_name), attribute)
