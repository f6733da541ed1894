"""Try the setup on a few of the run's own questions, and keep watch over the other replies.

It stops a run for faults of the setup, and never for wrong, empty or rambling answers.
"""

import json
import re
from copy import copy
from dataclasses import replace
from typing import Any

from lm_eval.api.instance import Instance

from ..backends.base import Job, stops_of
from ..backends.servers.client import FIT_PROMPTS
from ..backends.servers.server import IDLE_STOP
from ..messages import SeekqaError, log, printable
from ..metrics.answer import TAG, find_reasoning, opened_by
from ..records.reply import Reply
from .asking import Exchange

_SECOND_LOOK = 12  # replies, after which their states are judged once more
_SMALL_RUN = 16  # requests
_ROOM = 4096  # tokens for a server's chat model to finish in
_SMALLEST_CONTEXT = 32  # lower counts come from a server that leaves out its cached tokens
_GARBLED = re.compile("[\u0120\u010a\u2581]")  # how vocabularies spell a space and a line feed
_UNFINISHED = (
    "The first replies end inside their reasoning. Give it room with --gen_kwargs "
    "'max_gen_toks=4096,until=[]', or turn thinking off"
)


class Seen:
    """What the trials of a run's tasks share."""

    model: str | None = None  # the first that answered
    has_had_room = False  # whether a reply has been left to finish


class Trial:
    def __init__(self, exchange: Exchange, ignores_faults: bool, may_be_cut: bool) -> None:
        """`may_be_cut` says that the user has left long prompts to the backend."""
        self._exchange, self._backend = exchange, exchange.backend
        self._ignores_faults, self._may_be_cut = ignores_faults, may_be_cut
        self._first: dict[str, tuple[Instance, Reply]] = {}  # by their keys in the store
        self._least_rate = 0.0  # of tokens to a word. A lower one suggests a cut.
        self._peak = 0, 0  # the highest count of a prompt's tokens, and that prompt's words
        self._cut_at: int | None = None
        self._seen = self._backend.evaluation.shared(Seen)

    def run(self, requests: list[Instance]) -> None:
        """Its replies stay in the store, where the run finds them."""
        exchange, by_size = self._exchange, sorted(requests, key=lambda one: _words(one.args[0]))
        others = [request for request in by_size if request.cluster != by_size[-1].cluster]
        unique = {id(request): request for request in (by_size[0], *others[-1:], by_size[-1])}
        asked = chosen = [_copy(request) for request in unique.values()]
        if self._backend.is_fast:  # or it would read texts twice, and split a run of one batch
            texts, is_small = {request.cluster for request in chosen}, len(requests) <= _SMALL_RUN
            beside = (request for request in requests if is_small or request.cluster in texts)
            asked = chosen + [_copy(request) for request in beside if id(request) not in unique]
        is_chat = bool(exchange.options.get("chat_template"))
        exchange.marker = opened_by(chosen[0].args[0])
        for request in asked if is_chat else []:
            request.is_settled = None  # so that hf-fast reads on to any end of reasoning
        exchange.ask(asked, lambda _: [], self.check, is_trial=True)
        replies = [request.results[0] for request in chosen]
        self._learn_marker(replies)
        if all(reply.error for reply in replies[-2:]):
            step = f"If they are too long, {FIT_PROMPTS}"
            self.stop(f"The longest prompts get no reply ({replies[-1].error}). {step}")
        self._judge()
        self._test_for_cut(chosen[-1], replies[-1])
        self._test_for_reasoning(chosen[0], replies, is_chat)

    def check(self, job: Job, reply: Any) -> None:
        if not isinstance(reply, Reply):
            return
        if is_among_first := len(self._first) < _SECOND_LOOK and job.key not in self._first:
            self._first[job.key] = job.request, reply
        if is_among_first and len(self._first) == _SECOND_LOOK:
            self._judge()
        first = self._seen.model = self._seen.model or reply.model
        if reply.model and reply.model != first:
            step = "Repeat the command once one model answers, or name a fixed version of it"
            self.stop(f"The model changed from {first} to {reply.model}. {step}", [job.key])
        if self._least_rate and (count := reply.prompt_tokens):
            words, (most, its_words) = _words(job.request.args[0]), self._peak
            if count < self._least_rate * words or (count <= most and words > 1.15 * its_words):
                self._test_for_cut(job.request, reply, job.key)
                self._least_rate = 0.0  # its counts are no measure, if it did not cut
            self._peak = max(self._peak, (count, words), key=lambda pair: pair[0])

    def marked_if_cut(self, reply: Reply) -> Reply:
        is_cut = self._cut_at and abs((reply.prompt_tokens or 0) / self._cut_at - 1) <= 0.01
        return replace(reply, is_prompt_cut=True) if is_cut else reply

    def summary(self, window: int | None) -> str:
        fields = self._exchange.fields({}, [reply for _, reply in self._first.values()])
        found = {
            "model": self._seen.model or self._backend.model_name(),
            "server": self._backend.facts().get("server_kind"),
            "window": window or "not known",
            "reasoning ends at": self._exchange.marker,
            "corrected": fields["corrected"],
            "forced by the backend": fields["forced"],
        }
        return printable("; ".join(f"{name} {value}" for name, value in found.items() if value))

    def stop(self, fault: str, spoiled: list[str] | None = None) -> None:
        """The `spoiled` replies, or else the first ones, must not outlast the remedy."""
        if self._ignores_faults:
            return self._backend.warn(f"{self._exchange.task}: {fault}.")
        for key in spoiled or self._first:
            self._exchange.store.forget(key)
        raise SeekqaError(
            f"{self._exchange.task}: {fault}. To go on regardless, add ignore_faults=true to "
            "--metadata."
        )

    def _learn_marker(self, replies: list[Reply]) -> None:
        """Tags of any name are reasoning if every reply opens with lines between them."""
        texts = [(reply.with_special_tokens or reply.text).lstrip() for reply in replies]
        found = all(map(TAG.match, texts)) and find_reasoning(texts)
        if found and all("\n" in text.rpartition(found.end)[0] for text in texts):
            self._exchange.marker = found.end

    def _judge(self) -> None:
        pairs = [(request.args[0], reply) for request, reply in self._first.values()]
        garbled = [
            reply.text
            for prompt, reply in pairs
            if (found := _GARBLED.search(reply.text)) and found[0] not in str(prompt)
        ]
        if len(garbled) >= max(min(2, len(pairs)), len(pairs) / 4):
            step = "The server's tokenizer does not fit its model: correct it there"
            self.stop(f"Replies are garbled, as in {garbled[0][:40]!r}. {step}")
        cut = [reply for prompt, reply in pairs if self._exchange.is_cut_off(reply, prompt)]
        cut = [reply for reply in cut if reply.text or reply.reasoning is not None]
        if 2 * len(cut) <= len(pairs) or self._backend.hides_reasoning:
            return
        if all(reply.ending == "stop" and not reply.text for reply in cut):
            step = "Add --gen_kwargs 'until=[]', or else correct the server's reasoning parser"
            self.stop(f"The first replies come only as reasoning, with no answer. {step}")
        else:
            self.stop(_UNFINISHED)

    def _test_for_cut(self, request: Instance, reply: Reply, *spoiled: str) -> None:
        """If a prompt is whole, the server's count must fall when words are taken from it."""
        count, words = reply.prompt_tokens or 0, _words(request.args[0])

        def count_without(first_words: int) -> int:
            prompt = _without_start(request.args[0], first_words)
            return self._probe(request, prompt, 16).prompt_tokens or 0

        fewer = min(max(16, words // 8), words // 2)
        is_counted = self._backend.is_api and count >= _SMALLEST_CONTEXT
        if not (is_counted and (less := count_without(fewer))):
            return
        if count >= less + fewer / 4:
            self._least_rate, self._peak = min(1, 0.75 * count / words), (count, words)
        # A server may leave out the tokens that it had cached, or give one number for all prompts.
        elif 0 < count_without(0) < less + fewer / 4 and count_without(words) < count:
            self._cut_at = count
            if not self._may_be_cut:
                self.stop(
                    f"The server cuts prompts: it counted {count} tokens in {words} words, and "
                    f"{less} in {words - fewer}. Raise its context size (for Ollama, "
                    f"OLLAMA_CONTEXT_LENGTH), or {FIT_PROMPTS}",
                    [*spoiled],
                )

    def _test_for_reasoning(self, request: Instance, replies: list[Reply], is_chat: bool) -> None:
        """Reasoning that uses up a reply shows no marker, so let one reply finish."""
        backend, stops = self._backend, stops_of(request.args[1])
        may_hide = ["length", "stop"] if is_chat and "\n" in stops else ["length"]
        is_known = backend.think_end_token is not None or self._seen.has_had_room
        is_needed = not (is_known or self._ignores_faults)
        if not (is_needed and all(r.ending in may_hide and r.reasoning is None for r in replies)):
            backend.probe(None, request)  # another rank may ask
            return
        self._seen.has_had_room = True
        prompt, words = request.args[0], _words(request.args[0])
        # A base model never finishes, and a local one would have shown its opening marker.
        room = (12 if backend.is_api else 6) * request.args[1].get("max_gen_toks", 50)
        room = max(room, _ROOM) if backend.is_api and is_chat else room
        if (window := backend.window(is_capped=False)) and window.size:
            room, tokens = min(room, window.size // 2), replies[0].prompt_tokens or 2 * words
            if (excess := 1 - 0.9 * (window.size - room) / tokens) > 0:
                prompt = _without_start(prompt, int(excess * words) + 1)
        whole = self._probe(request, prompt, room)
        has_reasoned = self._exchange.finish(whole, {}).reasoning is not None
        if has_reasoned or (whole.text.strip() and not any(reply.text for reply in replies)):
            self.stop(_UNFINISHED)
        log.info("The first replies ran to their limit. With room to finish, one had no reasoning.")

    def _probe(self, like: Instance, prompt: Any, length: int) -> Reply:
        request, generation = _copy(like), like.args[1] | {"max_gen_toks": length}
        generation |= {"max_length": length + 1} if "max_length" in generation else {}
        request.arguments = prompt, generation | {"until": [IDLE_STOP]}
        request.is_settled, request.conversation, request.goes_on = None, None, False
        return self._backend.probe(request, like)


def _copy(request: Instance) -> Instance:
    twin = copy(request)
    twin.repeats, twin.resps, twin.results = 1, [], []
    return twin


def _words(prompt: Any) -> int:
    if isinstance(prompt, tuple):  # a chat API's messages, as JSON
        return len(prompt[0].replace("\\n", " ").split())
    return len(str(prompt).split())


def _without_start(prompt: Any, words: int) -> Any:
    """Less its first words, and with the case of its first letter changed."""
    if isinstance(prompt, str):
        rest = prompt.split(maxsplit=min(words, len(prompt.split()) - 1))[-1]
        return re.sub("[A-Za-z]", lambda letter: letter[0].swapcase(), rest, count=1)
    messages = json.loads(prompt[0] if isinstance(prompt, tuple) else json.dumps(prompt))
    longest = max(messages, key=lambda message: len(message["content"]))
    longest["content"] = _without_start(longest["content"], words)
    return type(prompt)(json.dumps(messages) if isinstance(prompt, tuple) else messages)
