"""The trial: a few of a run's own questions, asked first to show any fault of the setup.

Their replies stay in the store, so the run does not pay for them again.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tqdm import tqdm

from ..backends.base import Backend
from ..messages import printable
from ..metrics.answer import TAG
from ..records.prompt import count_words
from ..records.request import Request
from ..records.setup import Setup
from .asking import Asker
from .faults.fault import Circumstances, Exchange

_TRIAL_SIZE = 3  # requests
_ONE_BATCH = 16


def ask_trial_questions(
    requests: list[Request], asker: Asker, circumstances: Circumstances
) -> list[Exchange]:
    """Ask up to three of the requests, and return them with their replies, the shortest first."""
    backend = circumstances.backend
    chosen = _cheapest(requests) if backend.is_local else _extremes(requests)
    companions = []
    if backend.shares_prefixes:
        companions = _cheap_companions(chosen, requests)

    # Copies are asked, so that the run's own requests are still open when it starts.
    copies = [replace(request, repeats=1, results={}) for request in [*chosen, *companions]]
    if circumstances.prompting.chat_template:
        for copy in copies:
            _read_on_through_reasoning(copy, backend)
    circumstances.reasoning.learn_from_prompt(chosen[0].prompt)
    description = f"{circumstances.task.task_name}: trial"
    is_hidden = backend.rank != 0
    with tqdm(desc=description, total=len(copies), leave=False, disable=is_hidden) as progress:
        asker.ask_only(copies, progress.update)

    exchanges = [Exchange(copy, copy.reply) for copy in copies[: len(chosen)]]
    circumstances.reasoning.learn_unknown_tags([exchange.reply for exchange in exchanges])
    return exchanges


def _read_on_through_reasoning(request: Request, backend: Backend) -> None:
    """Keep `hf-fast` from ending a chat model's reply after a first line that may be reasoning."""
    is_settled = request.is_settled
    if is_settled is None or backend.may_reason_unannounced():
        request.is_settled = None
    else:
        request.is_settled = partial(_is_settled_unless_tagged, is_settled)


def _is_settled_unless_tagged(is_settled: Callable[[str], bool], partial_reply: str) -> bool:
    return not TAG.match(partial_reply.lstrip()) and is_settled(partial_reply)


def _cheapest(requests: list[Request]) -> list[Request]:
    """Three requests on the shortest texts, and on as few texts as can be.

    A local model cuts no prompt unseen, so a long one would show nothing more.
    """
    by_length = sorted(requests, key=lambda request: count_words(request.prompt))
    by_text = defaultdict(list)
    for request in by_length:
        by_text[request.cluster].append(request)
    text_by_text = [request for on_one_text in by_text.values() for request in on_one_text]
    return text_by_text[:_TRIAL_SIZE]


def _extremes(requests: list[Request]) -> list[Request]:
    """The shortest request, the longest, and between them the longest on another text.

    If only one long prompt fails, a filter may have refused its text. If two do, it is their
    length.
    """
    by_length = sorted(requests, key=lambda request: count_words(request.prompt))
    longest = by_length[-1]
    on_other_texts = [request for request in by_length if request.cluster != longest.cluster]
    chosen = [by_length[0], *on_other_texts[-1:], longest]
    return list(dict.fromkeys(chosen))


def _cheap_companions(chosen: list[Request], requests: list[Request]) -> list[Request]:
    """The other requests that cost less now than later, on a backend that shares prefixes.

    Those on the same texts would have the backend read these texts again. And a run that fits into
    one batch would take two.
    """
    others = [request for request in requests if request not in chosen]
    if len(requests) <= _ONE_BATCH:
        return others
    texts = {request.cluster for request in chosen}
    return [request for request in others if request.cluster in texts]


def trial_summary(setup: Setup, circumstances: Circumstances) -> str:
    """What the trial has found, in one line for the log."""
    backend = circumstances.backend
    found = {
        "model": circumstances.evaluation.first_model or backend.model_name(),
        "server": backend.facts().get("server_kind"),
        "window": setup.window or "not known",
        "reasoning ends at": circumstances.reasoning.marker,
        "corrected": setup.corrected,
        "forced by the backend": setup.forced,
    }
    return printable("; ".join(f"{name} {value}" for name, value in found.items() if value))
