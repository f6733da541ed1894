"""Make replies of a server's response, live or from a batch file. One function for each API."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..messages import without_surrogates
from .reply import Ending, Reply

Body = Mapping[str, Any]

_MAX_ERROR_LENGTH = 400
_ENDINGS: dict[Ending, str] = {
    "stop": "stop end_turn stop_sequence eos eos_token stop_token completed",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "filtered": "content_filter refusal safety recitation blocklist prohibited_content spii",
}
_MESSAGE_KEYS = {"content", "reasoning_content", "reasoning", "refusal", "tool_calls"}
_BREAKDOWNS = ("error", "abort", "failed", "cancelled", "insufficient_system_resource")


def replies_in(body: Any) -> list[Reply] | None:
    """One for each prompt of the request. None if the response has a shape that is not known."""
    replies = _replies(body)
    model = (body.get("model") or body.get("modelVersion")) if isinstance(body, dict) else None
    if not (replies and isinstance(model, str)):
        return replies
    return [replace(reply, model=without_surrogates(model)) for reply in replies]


def _replies(body: Any) -> list[Reply] | None:
    try:
        match body:
            case {"choices": [_, *_]}:
                return _openai_choices(body)
            case {"error": error} if error:
                return [Reply(error=error_words(body))]
            case {"choices": []}:
                return [Reply(error="the server's response has no choices")]
            case {"output": list(), "status": _}:
                return [_openai_response(body)]
            case {"content": list()} | {"content": None, "stop_reason": _}:
                return [_anthropic_message(body)]
            case {"candidates": [_, *_]} | {"promptFeedback": _} | {"prompt_feedback": _}:
                return [_gemini_response(body)]
            case {"done": True, "message": dict()} | {"done": True, "response": str()}:
                return [_ollama_response(body)]
            case {"text": str(), "meta_info": _}:
                return [_sglang_output(body)]
            case [{"meta_info": _}, *_]:
                return [*map(_sglang_output, body)]
    except (LookupError, TypeError, AttributeError):
        pass
    return None


def error_words(error: Any) -> str:
    """The message in an error's body, however deep an API nests it, and any code in words."""
    code = None
    while isinstance(error, Mapping) and (
        key := next(filter(error.get, ("error", "message", "detail", "code", "type")), None)
    ):
        error, code = error[key], error.get("code") or error.get("param")
    words = without_surrogates(" ".join(str(error).split()))[:_MAX_ERROR_LENGTH]
    is_named = isinstance(code, str) and code.isidentifier() and code not in words
    return f"{words} [{code}]" if is_named else words


def ending_of(reason: object) -> Ending | None:
    word = str(reason).lower()
    return next((ending for ending, words in _ENDINGS.items() if word in words.split()), None)


def _reply(
    text: str | None, reasoning: str | None, reason: object, prompt_tokens: Any, reply_tokens: Any
) -> Reply:
    ending, error = ending_of(reason), None
    # A reply without text has failed, unless the server says that the model itself ended it.
    if reason in _BREAKDOWNS or (not text and reason and ending not in ("stop", "length")):
        text, error = None, f"the server ended the reply with {error_words(reason)}"
    elif text is None and reasoning is None and not reason:
        error = "the server sent no text, and no reason"
    return Reply(
        without_surrogates(text or ""),  # or lm-eval could save no samples file
        reasoning and without_surrogates(reasoning),
        ending,
        # Some servers fill in zeros where they did not count.
        prompt_tokens=prompt_tokens if isinstance(prompt_tokens, int) and prompt_tokens else None,
        reply_tokens=reply_tokens if isinstance(reply_tokens, int) and prompt_tokens else None,
        error=error,
    )


def _joined(parts: Iterable[Any], kind: str, key: str = "text") -> str | None:
    """The text of those parts that are of one type. None if there are none."""
    texts = [part[key] or "" for part in parts if part.get("type", "text") == kind]
    nested = (text if isinstance(text, str) else _joined(text, "text") or "" for text in texts)
    return "".join(nested) if texts else None


def _hidden_reasoning(details: Body | None) -> str | None:
    return "" if details and details.get("reasoning_tokens") else None


def _openai_choices(body: Body) -> list[Reply]:
    """Chat and completions, as vLLM, SGLang, llama.cpp and Ollama serve them too."""
    choices = sorted(body["choices"], key=lambda choice: choice.get("index") or 0)
    usage = (body.get("usage") if len(choices) == 1 else None) or {}  # it is of the whole batch
    replies = []
    for choice in choices:
        message, reason = choice.get("message") or {}, choice.get("finish_reason")
        if "text" in choice and not message:
            message = {"content": choice["text"]}
        is_bare = message.keys() == {"role"} or (reason and ending_of(reason) != "stop")
        if not (message.keys() & _MESSAGE_KEYS or is_bare):
            raise LookupError
        text: Any = message.get("content")
        reasoning = message.get("reasoning_content") or message.get("reasoning") or None
        if text and isinstance(text, list):  # Mistral's
            text, reasoning = _joined(text, "text"), _joined(text, "thinking", "thinking")
            if text is reasoning is None:
                raise LookupError
        reasoning = reasoning or _hidden_reasoning(usage.get("completion_tokens_details"))
        counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
        reply = _reply(text, reasoning, reason, *counts)
        replies.append(_unless_refused(reply, message.get("refusal")))
    return replies


def _unless_refused(reply: Reply, refusal: str | None) -> Reply:
    if refusal and not reply.text:
        return replace(reply, ending="filtered", error=f"the model refused: {error_words(refusal)}")
    return reply


def _openai_response(body: Body) -> Reply:
    def parts(kind: str, key: str) -> list[Body]:
        final = (item for item in body["output"] if item.get("phase") != "commentary")
        items = (item for item in final if item["type"] == kind)
        return [part for item in items for part in item.get(key) or []]

    content, usage = parts("message", "content"), body.get("usage") or {}
    thoughts = [*parts("reasoning", "content"), *parts("reasoning", "summary")]
    has_reasoned = any(item["type"] == "reasoning" for item in body["output"])
    reasoning = "".join(part["text"] for part in thoughts) if has_reasoned else None
    reason = (body.get("incomplete_details") or {}).get("reason") or body["status"]
    counts = usage.get("input_tokens"), usage.get("output_tokens")
    reply = _reply(_joined(content, "output_text"), reasoning, reason, *counts)
    return _unless_refused(reply, _joined(content, "refusal", "refusal"))


def _anthropic_message(body: Body) -> Reply:
    content = body["content"] or []
    text = _joined(content, "text")
    reasoning = _joined(content, kind="thinking", key="thinking")
    is_redacted = any(part.get("type") == "redacted_thinking" for part in content)
    if is_redacted and reasoning is None:
        reasoning = ""  # It has reasoned, but that text is withheld.

    usage = body.get("usage") or {}
    # `input_tokens` leaves out the cached ones.
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    prompt_tokens = sum(usage.get(key) or 0 for key in inputs)
    reply_tokens = usage.get("output_tokens")
    return _reply(text, reasoning, body.get("stop_reason"), prompt_tokens, reply_tokens)


def _gemini_response(body: Body) -> Reply:
    def get(mapping: Body, key: str) -> Any:
        """Its REST API writes camelCase, and its Python package snake_case."""
        first, *others = key.split("_")
        return mapping.get(key) or mapping.get(first + "".join(map(str.title, others)))

    candidate, usage = (body.get("candidates") or [{}])[0], get(body, "usage_metadata") or {}
    feedback = get(body, "prompt_feedback") or {}
    reason = get(candidate, "finish_reason") or get(feedback, "block_reason")
    if not (reason or "content" in candidate):
        raise LookupError
    parts = [part for part in (candidate.get("content") or {}).get("parts") or [] if "text" in part]
    thought_tokens = get(usage, "thoughts_token_count") or 0
    text = _joined((part for part in parts if not part.get("thought")), "text")
    reasoning = _joined((part for part in parts if part.get("thought")), "text")
    written = (get(usage, "candidates_token_count") or 0) + thought_tokens
    reasoning = reasoning or ("" if thought_tokens else None)
    return _reply(text, reasoning, reason, get(usage, "prompt_token_count"), written)


def _ollama_response(body: Body) -> Reply:
    """Ollama's own routes, for a chat or for a plain prompt."""
    message = body.get("message") or {"content": body["response"], "thinking": body.get("thinking")}
    counts = body.get("prompt_eval_count"), body.get("eval_count")
    return _reply(message.get("content"), message.get("thinking"), body.get("done_reason"), *counts)


def _sglang_output(body: Body) -> Reply:
    """SGLang's own API, as a server or in process."""
    about = body["meta_info"]
    reason = (about.get("finish_reason") or {}).get("type")
    counts = about.get("prompt_tokens"), about.get("completion_tokens")
    return _reply(body["text"], None, reason, *counts)
