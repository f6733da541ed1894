"""Find the prompts that a server cut in silence, as Ollama does at its context size.

Only its count of prompt tokens shows that: the count stops growing with the prompt.
"""

from collections.abc import Sequence

_NEAR = 0.99  # a server may cut at a message's or a word's end
_MARGIN = 0.8  # for texts that have fewer tokens to a word than others do
_SIZES_OF_A_PLATEAU = 3
_MOST_TOKENS_PER_WORD = 3
_SMALLEST_CONTEXT = 32  # lower counts come from a server that leaves out its cached tokens


def cut_prompts(words: Sequence[int], counts: Sequence[int | None], are_fitted: bool) -> list[bool]:
    """From each prompt's words and the server's count, with no need of the server's tokenizer.

    `are_fitted` says that the pack itself held prompts to one size, so equal counts prove nothing.
    """
    known = [(size, count) for size, count in zip(words, counts, strict=True) if size and count]
    ceiling = max((count for _, count in known), default=0)
    if ceiling < _SMALLEST_CONTEXT:
        return [False] * len(counts)
    at_ceiling = [size for size, count in known if count >= _NEAR * ceiling]
    # A word is at least one token. A server that counts less also does so for shorter prompts.
    rate = (
        max((count / size for size, count in known), default=1)
        if len(at_ceiling) < len(known)
        else 1
    )
    cannot_fit = any(size * min(1, _MARGIN * rate) > ceiling for size in at_ceiling)
    sizes = {size for size, count in known if count == ceiling}
    is_level = (
        not are_fitted
        and len(sizes) >= _SIZES_OF_A_PLATEAU
        and ceiling / _MOST_TOKENS_PER_WORD < min(sizes) < _MARGIN * max(sizes)
    )
    return [(cannot_fit or is_level) and (count or 0) >= _NEAR * ceiling for count in counts]
