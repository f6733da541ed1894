"""The trial: a few of a run's own questions, asked first to show any fault of the setup.

Their replies stay in the store, so the run does not pay for them again.
"""

from dataclasses import replace

from ..messages import printable
from ..records.prompt import count_words
from ..records.request import Request
from ..records.setup import Setup
from .asking import Asker
from .faults.fault import Circumstances, Exchange

_ONE_BATCH = 16  # requests


def ask_trial_questions(
    requests: list[Request], asker: Asker, circumstances: Circumstances
) -> list[Exchange]:
    """Ask up to three of the requests, and return them with their replies, the shortest first."""
    chosen = _choose(requests)
    companions = []
    if circumstances.backend.shares_prefixes:
        companions = _cheap_companions(chosen, requests)

    # Copies are asked, so that the run's own requests are still open when it starts.
    copies = [replace(request, repeats=1, results={}) for request in [*chosen, *companions]]
    if circumstances.prompting.chat_template:
        for copy in copies:
            copy.is_settled = None  # A chat model's first line may be reasoning, so read on.
    circumstances.reasoning.learn_from_prompt(chosen[0].prompt)
    asker.ask_only(copies)

    exchanges = [Exchange(copy, copy.reply) for copy in copies[: len(chosen)]]
    circumstances.reasoning.learn_from_replies([exchange.reply for exchange in exchanges])
    return exchanges


def _choose(requests: list[Request]) -> list[Request]:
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
