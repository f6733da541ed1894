"""Run two tiny prompts through a model in a lane, to see whether that gives the model's own logits.

A lane is one cache for rows (prompts) that start alike, and a slot holds one token of it. A stack
has the tensors of lanes. No config tells all that a model's attention does, but a probe shows it.
"""

from inspect import signature

import torch
import transformers
from transformers import PreTrainedModel

from .attention import PassResult, attending_in_lanes, forward
from .lanes import Lane, Row, shared_length
from .logits import logits_differ
from .reading import Reading
from .stack import Stack

# In the lane, the second prompt's own tokens stand behind the first's, which they must not see.
_FIRST_PROMPT = [5, 6, 7, 8, 9, 10]
_SECOND_PROMPT = [5, 6, 11, 12]
_FAR_TOKENS = 2**20  # beyond any length at which a model changes its ways
_MOST_CACHE_GROWTH = 2  # a lane may take this many times the memory of the model's own cache


class _LateCache(transformers.DynamicCache):
    """An empty cache that claims to be long. That changes nothing if only position ids are read."""

    def get_seq_length(self, *_: object, **__: object) -> int:
        return _FAR_TOKENS


class LaneProbe:
    """The results of running the probe on one model. Making one runs it.

    If the model cannot run in lanes at all, that raises an error. The text of a
    `NotImplementedError` is a reason that can follow "because of".
    """

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._lane = _lane_of_both_prompts()
        self._stack = Stack([self._lane])
        # The model's own output for the second prompt alone is what the lane is held to.
        self._alone = model(torch.tensor([_SECOND_PROMPT], device=model.device), use_cache=True)
        with attending_in_lanes(model):
            self._in_lane = self._read_lane()
            if not self._in_lane.windows:  # no layer has called our attention
                raise NotImplementedError("an attention that cannot be replaced")
            self._with_late_cache = self._read_lane(**{_cache_parameter(model): _LateCache()})

    def _read_lane(self, **model_options: object) -> PassResult:
        all_slots = range(len(self._lane.tokens))
        reading = Reading(self._stack, self._lane, all_slots, source=None)
        return forward(self._model, [reading], **model_options)

    def ignores_position_ids(self) -> bool:
        """Whether the model takes a token's position from how many tokens stand before it.

        Packing and padding both change that count. The late cache changes nothing else, so even in
        half precision the logits of a sound model stay the same.
        """
        return logits_differ(self._with_late_cache.logits, self._in_lane.logits, torch.float32)

    def has_sliding_window_only_in_mask(self) -> bool:
        """Whether the sliding windows of the model's own cache are not those it told attention."""
        own_layers = self._alone.past_key_values.layers
        own_windows = {getattr(layer, "sliding_window", None) for layer in own_layers}
        return set(self._in_lane.windows) != own_windows

    def gives_other_logits(self) -> bool:
        """Whether the second prompt's logits in the lane are not those that it has alone."""
        logits = self._in_lane.logits  # (prompts, vocabulary), if `logits_to_keep` was obeyed
        if len(logits) != len(self._lane.rows):
            return True
        return logits_differ(logits[-1], self._alone.logits[0, -1], self._model.dtype)

    def expands_cache(self) -> bool:
        """Whether the model caches a compressed form of its keys and values, which a lane cannot.

        If it has fewer layers in its cache, then layers share theirs, and that is no such case.
        """
        has_same_layers = len(self._alone.past_key_values.layers) == len(self._stack.layers)
        is_far_larger = self.lane_token_bytes() > _MOST_CACHE_GROWTH * self.own_token_bytes()
        return has_same_layers and is_far_larger

    def lane_token_bytes(self) -> int:
        """Return the memory that one token's keys and values take in a lane."""
        total = sum(keys.nbytes + values.nbytes for keys, values in self._stack.layers)
        return total // self._stack.size

    def own_token_bytes(self) -> int:
        """Return the memory that one token's keys and values take in the model's own cache."""
        total = 0
        for layer in self._alone.past_key_values.layers:
            tokens = layer.keys.shape[-2]
            total += (layer.keys.nbytes + layer.values.nbytes) // tokens
        return total


def _lane_of_both_prompts() -> Lane:
    first = Row(_FIRST_PROMPT, limit=1, is_finished=lambda reply: True)
    second = Row(_SECOND_PROMPT, limit=1, is_finished=lambda reply: True)
    lane = Lane(first)
    lane.add(second, shared_length(first.prompt, second.prompt))
    return lane


def _cache_parameter(model: PreTrainedModel) -> str:
    """Return the name under which the model's `forward` takes a cache."""
    if "cache" in signature(model.forward).parameters:
        return "cache"
    return "past_key_values"
