"""The `hf-fast` backend and its batched greedy decoder. No task or command imports it."""
