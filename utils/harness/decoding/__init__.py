"""The batched greedy decoder behind `hf-fast`."""
