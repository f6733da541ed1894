"""A scripted reader behind a server's habits. It answers rightly only from the whole prompt."""

import time

from .running import evaluate, load_task, scores
from .servers import chat_body

TASK = "quac_all_turns"
DOCS = load_task(TASK).eval_docs.to_list()
ASKED_AGAIN = 6  # of the kept replies, to see whether the server still has the same weights
KEY = "sk-SECRET-0123456789"


def text_of(request):
    content = request["messages"][-1]["content"] if "messages" in request else request["prompt"]
    return content if isinstance(content, str) else content[0]["text"]


def doc_of(request):
    """None for a request that is no question."""
    text = text_of(request)
    asked = (doc for doc in DOCS if text.endswith(f"{doc['question']}\nAnswer:"))
    return next((doc for doc in asked if text.startswith(f"Title: {doc['title']}")), None)


def right(request):
    return doc["answers"][0] if (doc := doc_of(request)) else "Hello."


def tokens_in(request):
    earlier = [message["content"] for message in request.get("messages", [])[:-1]]
    return int(1.3 * len(" ".join([*map(str, earlier), text_of(request)]).split()))


def reader(style="{}", count=lambda tokens: tokens, model=None, seconds=0):
    """With a server's rules for stops and length, and a word for a token."""

    def answer(request):
        time.sleep(seconds)
        text = style.replace("{}", right(request))
        for stop in request.get("stop", []):
            text = text.partition(stop)[0]
        words = text.split(" ")
        limit = request.get("max_tokens") or request["max_completion_tokens"]
        ending = "length" if len(words) > limit else "stop"
        body = chat_body(" ".join(words[:limit]), ending, count(tokens_in(request)))
        return body | {"model": model}

    return answer


def ask(
    server, task=TASK, backend="local-chat-completions", settings=None, cache=None, flags=(), **args
):
    url = f"{getattr(server, 'url', server)}/v1/chat/completions"
    args = {"model": "/served", "base_url": url, "max_retries": 1} | args
    flags = {"apply_chat_template": True, "use_cache": cache and str(cache / "cache")} | dict(flags)
    return evaluate(task, backend, settings, model_args=args, **flags)


def f1(results):
    return scores(results, TASK)["f1"]


def questions_asked(server):
    return [doc["id"] for doc in map(doc_of, server.received) if doc]
