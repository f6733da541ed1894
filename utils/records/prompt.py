"""A prompt, which is one text or a chat's messages, and the flags that shape it."""

import json
from dataclasses import dataclass
from typing import Protocol

Message = dict[str, str]  # with a `role` and a `content`


class JsonChat(Protocol):
    """lm-eval's `JsonChatStr`: a named tuple whose one field holds a chat's messages as JSON."""

    @property
    def prompt(self) -> str: ...

    def _replace(self, *, prompt: str) -> "JsonChat": ...


# It stays in the form that lm-eval's backend gave it, since that backend must read it again.
Prompt = str | list[Message] | JsonChat


class ChatTemplate(Protocol):
    """Makes a prompt of messages. For a chat server, which applies its own, that is no text."""

    def __call__(
        self, messages: list[Message], /, add_generation_prompt: bool = True
    ) -> Prompt: ...


@dataclass(frozen=True)
class Prompting:
    """The flags of lm-eval's command that shape every prompt of a run."""

    chat_template: ChatTemplate | None = None
    system_instruction: str | None = None
    is_multiturn: bool = False  # whether each few-shot example is a turn of its own


def messages_of(prompt: list[Message] | JsonChat) -> list[Message]:
    """A copy of the messages of a chat's prompt."""
    if isinstance(prompt, list):
        return [dict(message) for message in prompt]
    messages: list[Message] = json.loads(prompt.prompt)
    return messages


def with_messages(prompt: list[Message] | JsonChat, messages: list[Message]) -> Prompt:
    """Other messages, in the form that `prompt` has."""
    if isinstance(prompt, list):
        return messages
    return prompt._replace(prompt=json.dumps(messages))


def plain_text(prompt: Prompt) -> str:
    """The prompt's text. For a chat, that of its messages, with no roles or template."""
    if isinstance(prompt, str):
        return prompt
    return "\n".join(message["content"] for message in messages_of(prompt))


def count_words(prompt: Prompt) -> int:
    return len(plain_text(prompt).split())
