"""Tell whether a tokenizer is a real one, and whether its model is a chat model."""

import re
from collections.abc import Collection

from jinja2 import TemplateError

from ..records.tokenizer import Tokenizer, chat_template_of

_NAME_OF_A_CHAT_MODEL = re.compile(r"instruct|chat|sft|dpo|[-_]it\b", re.IGNORECASE)
_REPLY = "seekqa-reply-marker"


def is_empty(tokenizer: Tokenizer) -> bool:
    """Whether it knows no text at all.

    From a folder that has a model's config but no tokenizer, transformers makes one that has only
    special tokens. It turns any text into nothing, or into unknown tokens.
    """
    ids = tokenizer.encode("the answer is 1", add_special_tokens=False)
    return not tokenizer.decode(ids, skip_special_tokens=True).strip()


def is_of_chat_model(tokenizer: Tokenizer, end_ids: Collection[int], name: str) -> bool:
    """Whether the model, which stops at `end_ids` and has this name, was trained to chat.

    A template alone does not show that: Qwen's base models come with their chat models' template.
    But that ends a reply with <|im_end|>, whereas they stop only at <|endoftext|>.
    """
    if not chat_template_of(tokenizer):
        return False
    if has_name_of_chat_model(name):
        return True
    closing_ids = _special_ids_after_reply(tokenizer)
    return not closing_ids or any(token in end_ids for token in closing_ids)


def has_name_of_chat_model(name: str) -> bool:
    return bool(_NAME_OF_A_CHAT_MODEL.search(name))


def _special_ids_after_reply(tokenizer: Tokenizer) -> list[int]:
    """The special tokens with which the template closes a reply."""
    chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _REPLY}]
    try:
        rendered = tokenizer.apply_chat_template(chat, tokenize=False)
    except (TemplateError, ValueError):  # The run will say what is wrong with it.
        return []
    closing = rendered.partition(_REPLY)[2]
    ids = tokenizer.encode(closing, add_special_tokens=False)
    return [token for token in ids if _is_special(tokenizer, token)]


def _is_special(tokenizer: Tokenizer, token: int) -> bool:
    return tokenizer.decode([token], skip_special_tokens=True) != tokenizer.decode([token])
