"""One task's requests to the model, and the model's replies."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.defaults import DEFAULT_MAX_GEN_TOKS
from tqdm import tqdm

from ..adapter.internals import Evaluation
from ..backends.base import PLAIN_DECODING, Backend, Generation, Job
from ..backends.store import Journal, Store
from ..messages import log
from ..metrics.answer import THINK_END, reasoning_end
from ..protocols.scoring import Doc
from ..records.hashing import digest
from ..records.reply import Reply
from ..records.setting import UNKNOWN, as_word, positive
from ..records.setup import NAMES_BY_KEY
from ..records.signature import generation_overrides

LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")

Check = Callable[[Job, Any], None]
FollowUp = Callable[[Instance], list[Instance]]  # the requests that one's reply makes possible


class Exchange:
    def __init__(
        self, task: str, backend: Backend, generation: Generation, options: dict[str, Any]
    ) -> None:
        """`generation` is empty for log-likelihoods. `options` are `build_all_requests`'."""
        self.task, self.backend = task, backend
        template = backend.chat_template(options.get("chat_template"))
        self.options = options | {"chat_template": template}
        self.generation = generation and backend.as_meant(generation)
        self.sent = generation and backend.request(self.generation)
        self.store = self._open_store()
        self.marker: str | None = None  # what ends this model's reasoning, once that is known
        self._signs_marker = False

    def _open_store(self) -> Store:
        backend, evaluation = self.backend, self.backend.evaluation
        sampling = backend.sampling(self.sent) if self.sent else None
        # A cached reply is of this draw only if the seed is in the request.
        is_repeatable = not sampling or sampling.seed_is_sent
        is_known = not backend.is_api or backend.model_name() or backend.facts()["served_weights"]
        entries = evaluation.cache if is_repeatable and is_known else None
        task = self.task if entries is None else None  # a finished task must not serve the next
        if entries is None and evaluation.is_named:
            entries = evaluation.shared(Journal, self._open_journal)
        # What a run was told to put up with must not serve one that was not.
        lax = backend.given.args.get("ignore_faults")
        model = entries is not None and [backend.identity(), backend.weights(), lax, task]
        return Store(entries, model)

    def _open_journal(self) -> Journal | None:
        """Its name leaves out the weights, so that replies of earlier ones are deleted with it."""
        backend = self.backend
        settings = {key: backend.given.args.get(key) for key in NAMES_BY_KEY}
        run = digest([backend.evaluation.command, backend.identity(), settings], 16)
        try:
            return Journal(str(run), backend.lm.rank)
        except OSError as error:
            log.warning(f"An interrupted run will lose its replies ({error}). Set XDG_CACHE_HOME.")
            return None

    def adapt(self, request: Instance, cluster: object) -> None:
        """`cluster` is the paper or dialogue that its prompt is about."""
        request.results, request.cluster = [], cluster  # a result for each repeat
        if self.sent:
            request.arguments = (request.args[0], deepcopy(self.sent))

    def ask(
        self, requests: list[Instance], follow_up: FollowUp, check: Check, is_trial: bool = False
    ) -> None:
        """Fill in each request's `results` and `resps`, and then ask whatever follows from it.

        `check` sees each result first.
        """
        kept = 0

        def unanswered(new: list[Instance]) -> Iterator[Job]:
            nonlocal kept
            for request in new:
                for repeat in range(request.repeats):
                    job = Job(request, self.store.key(request.args, repeat), repeat)
                    if (found := self.store.fresh.get(job.key)) is None:
                        kept += (found := self._kept(job)) is not None
                    yield from [job] if found is None else take(job, found)

        def take(job: Job, result: Any) -> list[Job]:
            request = job.request
            result = self.finish(result, request.args[1]) if self.sent else result
            check(job, result)
            request.results.insert(job.repeat, result)
            request.resps.insert(job.repeat, result.text if self.sent else result)
            is_answered = len(request.resps) == request.repeats
            return [*unanswered(follow_up(request))] if is_answered else []

        def accept(job: Job, result: Any) -> list[Job]:
            self.store.put(job.key, result)
            return take(job, result)

        waiting = [*unanswered(requests)]
        if kept and not is_trial:
            log.info(f"{self.task}: going on from {kept} kept replies.")
        self.backend.ask(waiting, self.store.put, accept, requests[0])

    def _kept(self, job: Job) -> Any:
        """Unless another model answers now, or the reply was ended early for another scorer."""
        found = self.store.kept(job.key)
        if not isinstance(found, Reply):
            return found
        is_settled = getattr(job.request, "is_settled", None)
        if found.ending == "settled" and not (is_settled and is_settled(found.text)):
            return None
        is_of_another = found.model and self.backend.answering_model not in (None, found.model)
        return None if is_of_another else found

    def finish(self, reply: Reply, generation: Generation) -> Reply:
        """Set apart any finished reasoning, whether or not the user has named its end."""
        if (given := self.backend.think_end_token) is not None:
            return self.backend.finish(reply, generation, given)
        whole = reply.with_special_tokens or reply.text
        end = reasoning_end(whole) or self.marker
        finished = self.backend.finish(reply, generation, end)
        if finished.reasoning == reply.reasoning:
            return finished
        self.marker = end
        # To skip a whole <think> block is part of every protocol.
        self._signs_marker |= not (end == THINK_END and whole.lstrip().startswith("<think>"))
        return finished.corrected("reasoning")

    def is_cut_off(self, reply: Reply, prompt: Any) -> bool:
        token = self.backend.think_end_token
        if token is None and reply.ending == "length":
            token = self.marker
        return reply.is_cut_off(token, prompt)

    def fields(self, protocol: Generation, replies: list[Reply]) -> dict[str, Any]:
        """The setup's fields for how the model was asked. `protocol` is what the YAML asks for."""
        backend = self.backend
        forced = backend.forced(self.generation, replies) if self.sent else {}
        sampling = backend.sampling(self.sent | forced) if self.sent else None
        in_force = {
            key: value
            for key, value in self.generation.items()
            if key not in forced
            and PLAIN_DECODING.get(key, ...) != value
            and not (key == "seed" and sampling)
        }
        sent, usual = self.bos_tokens() or (0, 0)
        corrections = {*backend.corrections, *(word for own in replies for word in own.corrections)}
        return {
            "system": digest(self.options.get("system_instruction")),
            "max_gen_toks": in_force.get("max_gen_toks"),
            "gen_overrides": generation_overrides(in_force, protocol),
            "forced": ",".join(f"{key}={as_word(forced[key])}" for key in sorted(forced)) or None,
            "corrected": ",".join(sorted(corrections)).replace(" ", "_") or None,
            "sampling": sampling and (sampling.is_certain or UNKNOWN),
            "sampling_seed": sampling and sampling.seed,
            "bos": None if sent == usual else sent,
            **backend.reasoning(bool(self.options.get("chat_template"))),
        } | ({"think_end_token": digest(self.marker)} if self._signs_marker else {})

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
    aliases = [generation[name] for name in LENGTH_ALIASES if name in generation]
    length = generation.get("max_gen_toks")
    if length == default:
        length = next(iter(aliases), default or DEFAULT_MAX_GEN_TOKS)
    others = {key: generation[key] for key in generation if key not in LENGTH_ALIASES}
    return others | {"max_gen_toks": positive("max_gen_toks", length)}


class Progress:
    """One bar for all tasks of a run. After the last of them, the run's kept replies go."""

    _tasks = _total = 0
    _bar: Any = None

    def expect(self, questions: int) -> None:
        self._tasks, self._total = self._tasks + 1, self._total + questions

    @contextmanager
    def counting(self, evaluation: Evaluation, check: Check) -> Iterator[Check]:
        if self._bar is None:
            is_hidden = evaluation.model.rank != 0
            self._bar = tqdm(desc="seekqa", total=self._total, unit="question", disable=is_hidden)

        def counted(job: Job, result: Any) -> None:
            check(job, result)
            self._bar.update(job.repeat == 0)

        try:
            yield counted
        except BaseException:
            self._bar.close()
            raise
        self._tasks -= 1
        self._bar.clear()  # or the task's log would start on the bar's line
        if not self._tasks:
            self._bar.close()
            if journal := evaluation.loaded.get(Journal):
                evaluation.after_saving(journal.delete)
