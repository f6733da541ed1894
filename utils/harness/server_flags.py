"""Choose the flags for a model that a server has. A flag of the user's always wins."""

import os
import re
from dataclasses import replace
from http import HTTPStatus
from urllib.parse import urlsplit

from ..backends.servers.client import Endpoint
from ..backends.servers.failures import Failure
from ..backends.servers.inquiry import ServerInquiry
from ..messages import SeekqaError, note
from ..records.credentials import Secrets
from .short_command import Flags

_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\da-f:]+\]):\d{2,5}(/.*)?|localhost(/.*)?", re.IGNORECASE)
# What may follow the API's base in an address: OpenAI's routes, and Ollama's own.
_OPENAI_ROUTE = re.compile(r"/(chat/completions|completions|models)$")
_OLLAMA_ROUTE = re.compile(r"/api/(chat|generate|tags)$")
_MOST_MODELS_LISTED = 20


def is_address(name: str) -> bool:
    """Whether a model's name is a server's address, such as `localhost:8080`."""
    return name.lower().startswith(("http://", "https://")) or bool(_HOST_AND_PORT.fullmatch(name))


def server_flags(address: str, given: Flags) -> Flags:
    """The flags for a server of OpenAI's API, at an address with or without `/v1` and a route."""
    url = address if "://" in address else f"http://{address}"
    secrets = Secrets({"base_url": url}, given.model_args, {"key": _key(given)})
    try:
        return _flags_for(url, given)
    except Failure as failure:
        shown = secrets.hidden(f"{url} does not answer ({failure.words}). {failure.remedy}.")
        raise SeekqaError(shown.replace("base_url", "the address")) from None


def _flags_for(url: str, given: Flags) -> Flags:
    base, query = _api_base(url)
    headers = {"Authorization": f"Bearer {_key(given)}"} if _key(given) else {}
    verify = given.model_args.get("verify_certificate", True)
    chat = Endpoint(f"{base}/chat/completions{query}", lambda: headers, verify)
    inquiry = ServerInquiry(chat, greet=lambda: None)
    model = given.model_args.get("model") or _only_model(inquiry, chat, f"{base}/models{query}")

    if given.apply_chat_template is not None:
        is_chat = bool(given.apply_chat_template)
    elif given.model:
        is_chat = "chat" in given.model
    elif re.search(r"(?<!/chat)/completions/?$", urlsplit(url).path):
        is_chat = False
    else:
        is_chat = _is_chat_model(inquiry, chat, model)

    model_args = {"model": model, "base_url": chat.url}
    if not is_chat:
        model_args["base_url"] = f"{base}/completions{query}"
    if not is_chat and "tokenizer" not in given.model_args:
        model_args["tokenizer_backend"] = None  # It is sent text, which every server takes.
    return replace(
        given,
        model=given.model or ("local-chat-completions" if is_chat else "local-completions"),
        model_args=model_args | given.model_args,
        apply_chat_template=given.apply_chat_template or is_chat,
    )


def _key(given: Flags) -> str | None:
    return given.model_args.get("api_key") or os.environ.get("OPENAI_API_KEY")


def _api_base(url: str) -> tuple[str, str]:
    """The address up to and with its `/v1`, and any query with its question mark."""
    without_query, mark, query = url.partition("?")
    address = without_query.rstrip("/")
    if _OPENAI_ROUTE.search(address):
        return _OPENAI_ROUTE.sub("", address), mark + query
    address = _OLLAMA_ROUTE.sub("", address)
    has_version = re.search(r"/v\d+\w*(/|$)", urlsplit(address).path)
    return (address if has_version else f"{address}/v1"), mark + query


def _only_model(inquiry: ServerInquiry, endpoint: Endpoint, list_url: str) -> str:
    names = [str(entry["id"]) for entry in inquiry.models()]
    if len(names) == 1:
        return names[0]
    if names:
        listed = ", ".join(names[:_MOST_MODELS_LISTED])
        more = ", ..." if len(names) > _MOST_MODELS_LISTED else ""
        raise SeekqaError(
            f"The server has {len(names)} models: {listed}{more}. Choose one with --model_args "
            "model=NAME."
        )
    failure = _failure_at(endpoint, list_url)
    if failure is not None and failure.status != HTTPStatus.NOT_FOUND:
        raise failure
    raise SeekqaError("The server lists no model. Name one with --model_args model=NAME.")


def _is_chat_model(inquiry: ServerInquiry, chat: Endpoint, model: str) -> bool:
    """True, unless the server shows that the model has no chat template, or has no such route."""
    if inquiry.stated(model).is_chat_model is not False:
        hello = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        failure = _failure_at(chat, chat.url, hello)
        if failure is None or not _lacks_chat(failure):  # The run deals with any other failure.
            return True
    note(f"{model} is taken for a base model. If it is a chat model, add --apply_chat_template.")
    return False


def _lacks_chat(failure: Failure) -> bool:
    names_template = re.search("chat.template|not a chat model", failure.words, re.IGNORECASE)
    lacks_route = failure.status == HTTPStatus.NOT_FOUND and "model" not in failure.words.lower()
    return bool(names_template) or lacks_route


def _failure_at(endpoint: Endpoint, url: str, body: object = None) -> Failure | None:
    try:
        response = endpoint.fetch(url, body)
    except OSError as error:
        return Failure.of_error(error)
    if response.status_code == HTTPStatus.OK:
        return None
    return Failure.of_response(response.status_code, response.text, response.headers)
