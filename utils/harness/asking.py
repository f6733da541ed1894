"""One task's requests to the model, and the model's replies."""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import deepcopy
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.defaults import DEFAULT_MAX_GEN_TOKS

from ..backends.base import PLAIN_DECODING, Backend, Generation
from ..backends.store import Store
from ..messages import log
from ..protocols.scoring import Doc
from ..records.description import digest
from ..records.setting import UNKNOWN, as_word, positive
from ..records.setup import generation_settings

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


REPLY_LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")

FollowUp = Callable[[Instance], list[Instance]]  # the requests that one's reply makes possible


class Exchange:
    def __init__(self, backend: Backend, generation: Generation, options: dict[str, Any]) -> None:
        """`generation` is empty for log-likelihoods. `options` are `build_all_requests`'."""
        self.backend, self.generation, self.options = backend, generation, options
        self._sent = generation and backend.request(generation)
        self._sampling = backend.sampling(self._sent) if generation else None
        if generation.get("temperature") and not self._sampling:
            backend.warn(
                f"temperature={generation['temperature']} has no effect: this backend stays "
                "greedy. To sample on `hf` or `vllm`, add do_sample=true to --gen_kwargs."
            )

    def adapt(self, request: Instance) -> None:
        request.results = []  # replies or log-likelihoods, one for each repeat
        if self._sent:
            request.arguments = (request.args[0], deepcopy(self._sent))

    def ask(self, requests: list[Instance], follow_up: FollowUp) -> None:
        """Fill in each request's `results` and `resps`, and then ask whatever follows from it."""
        backend, sampling = self.backend, self._sampling
        if backend.lm is None:  # the caller has asked, and only the texts are known
            for request in requests:
                request.results = [*map(backend.reply_of, request.resps)]
            return
        # A cached reply is of this draw only if the seed is in the request, and so in its key.
        may_resume = not sampling or (sampling.seed_is_sent and requests[0].repeats == 1)
        entries = backend.evaluation.cache if may_resume else None
        if entries is not None and not (
            backend.model_name() or backend.given.args.get("model_name")
        ):
            backend.warn(
                "This model has no name, so --use_cache cannot tell its replies from another "
                "unnamed model's. Give it one with the setting model_name."
            )
        store = Store(entries, entries is not None and backend.identity())

        def unanswered(new: list[Instance]) -> Iterator[Instance]:
            for request in (once for once in new for _ in range(once.repeats)):
                found = store.get(request.args)
                yield from [request] if found is None else accept(request, found)

        def accept(request: Instance, result: Any) -> Iterator[Instance]:
            result = backend.finish(result, self._sent) if self._sent else result
            request.results.append(result)
            request.resps.append(result.text if self._sent else result)
            return unanswered(follow_up(request) if len(request.resps) == request.repeats else [])

        waiting = list(unanswered(requests))
        answered = [request for request in requests if request.resps]
        if entries is not None:
            log.info(f"Cached requests: {len(answered)}, Requests remaining: {len(waiting)}")
        try:
            # Ranks may wait for each other inside the model, so all make equal calls.
            while size := backend.most_on_any_rank(len(waiting)):
                padded = waiting + requests[:1] * (size - len(waiting))
                pairs = list(zip(waiting, backend.ask(padded, store.put, answered), strict=False))
                for request, result in pairs:
                    store.put(request.args, result)
                waiting = [following for pair in pairs for following in accept(*pair)]
        finally:
            store.commit()

    def fields(self, protocol: Generation) -> dict[str, Any]:
        """The setup's fields for how the model is asked. `protocol` is what the YAML asks for."""
        backend, sampling = self.backend, self._sampling
        forced = backend.forced(self.generation) if self.generation else {}
        said = ",".join(f"{key}={as_word(forced[key])}" for key in sorted(forced))
        if forced:
            backend.warn(f"The backend decodes with {said}, so the scores are of another protocol.")
        in_force = {
            key: value
            for key, value in self.generation.items()
            if key not in forced
            and PLAIN_DECODING.get(key, ...) != value
            and not (key == "seed" and sampling)
        }
        sent, usual = self.bos_tokens() or (0, 0)
        if sent != usual:
            backend.warn(
                f"The backend opens each prompt with {sent} BOS tokens, where the tokenizer would "
                f"put {usual}. Set add_bos_token={sent < usual} in --model_args."
            )
        return {
            "system": digest(self.options.get("system_instruction")),
            **generation_settings(in_force, protocol),
            "forced": said or None,
            "sampling": sampling and (sampling.is_certain or UNKNOWN),
            "sampling_seed": sampling and sampling.seed,
            "bos": None if sent == usual else sent,
            **backend.reasoning(bool(self.options.get("chat_template"))),
        }

    def bos_tokens(self) -> tuple[int, int] | None:
        """How many BOS tokens open each prompt, and how many the tokenizer alone would put."""
        template = self.options.get("chat_template")
        prompt = template([{"role": "user", "content": "?"}]) if template else "?"
        return self.backend.bos_tokens(prompt) if isinstance(prompt, str) else None


class Conversation:
    """One dialogue's turns that are still to be asked. `hf-fast` keeps a cache for each."""

    def __init__(self) -> None:
        self.turns: list[Doc] = []


def conversations(docs: list[Doc], chosen: Collection[str]) -> list[Conversation]:
    """The turns that own history needs: the `chosen` ones, and all that come before them."""
    needed: dict[str, Conversation] = {}
    for doc in reversed(docs):
        if doc["id"] in chosen or doc["dialogue_id"] in needed:
            needed.setdefault(doc["dialogue_id"], Conversation()).turns.insert(0, doc)
    return list(needed.values())[::-1]


def with_one_reply_length(generation: Generation, default: int | None = None) -> Generation:
    """Backends disagree on which name for the reply length wins, so leave only `max_gen_toks`.

    `max_new_tokens=200` replaces the task's `default` length. If the user set `max_gen_toks` too,
    that wins.
    """
    aliases = [generation[name] for name in REPLY_LENGTH_ALIASES if name in generation]
    length = generation.get("max_gen_toks")
    if length == default:
        length = next(iter(aliases), default or DEFAULT_MAX_GEN_TOKS)
    others = {key: generation[key] for key in generation if key not in REPLY_LENGTH_ALIASES}
    return others | {"max_gen_toks": positive("max_gen_toks", length)}
