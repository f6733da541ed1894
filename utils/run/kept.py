"""Check that a model still gives the replies that an earlier run has kept.

A server may be restarted with other weights under the same name and path, and a user's own code may
be edited. Only their replies show it.
"""

import math
from dataclasses import replace

from ..backends.base import Backend
from ..backends.store import Store
from ..messages import log
from ..records.reply import Reply
from ..records.request import Likelihood, Request, Result
from .asking import Asker
from .decoding import Decoding

_FIRST_LOOK = 6  # replies. If any of them differs, as many more are compared.
# Batching and rounding make a server's replies differ now and then: up to one in this many may.
_ONE_MAY_DIFFER_IN = 6
# A long reply is more likely to hit a near-tie somewhere, so only its start is compared.
_COMPARED_CHARACTERS = 160
_LIKELIHOOD_TOLERANCE = 0.05


def drop_outdated_replies(
    requests: list[Request], backend: Backend, decoding: Decoding, store: Store, asker: Asker
) -> None:
    """Drop all kept replies, if they may be those of another model."""
    kept = _kept_for(requests, store)
    if not backend.trusts_kept_replies():
        if kept:
            log.warning(
                f"{requests[0].task}: starting anew, since the function may have changed. "
                "Replies that an earlier run has kept are used only with resume=True."
            )
        store.drop_earlier_results()
        return
    if kept and backend.may_change_unseen() and _can_be_repeated(decoding, list(kept.values())):
        _drop_if_replies_differ(kept, backend, decoding, store, asker)


def _drop_if_replies_differ(
    kept: dict[Request, Result], backend: Backend, decoding: Decoding, store: Store, asker: Asker
) -> None:
    """Ask a few questions again whose replies are kept, and drop all kept ones if these differ."""
    # Two models agree on "Yes" by chance, but hardly on a sentence.
    longest_first = sorted(kept, key=lambda request: -len(_start_of(kept[request])))

    def differing_among(chosen: list[Request]) -> list[Request]:
        new_results = asker.ask_anew(chosen)
        return [
            request
            for request, new in zip(chosen, new_results, strict=True)
            if not _are_alike(kept[request], new)
        ]

    compared = longest_first[:_FIRST_LOOK]
    differing = differing_among(compared)
    if not differing:
        return
    more = longest_first[_FIRST_LOOK : 2 * _FIRST_LOOK]
    differing += differing_among(more)
    total = len(compared) + len(more)
    if len(differing) <= total // _ONE_MAY_DIFFER_IN:
        return
    may_be_random = decoding.is_sampled or backend.takes_rows
    if may_be_random and _varies_by_itself(differing[0], backend, store):
        return
    source = "server" if backend.is_server else "system"
    log.warning(
        f"{differing[0].task}: the {source} now gives other replies to {len(differing)} of {total} "
        "questions than those that were kept, so it has other weights, code or settings. All kept "
        "replies are dropped."
    )
    store.drop_earlier_results()


def _kept_for(requests: list[Request], store: Store) -> dict[Request, Result]:
    """The first kept result of each request that has one, unless a fault has spoiled it."""
    found = {request: store.kept(store.key(request, 0)) for request in requests}
    return {request: kept.result for request, kept in found.items() if kept and not kept.faults}


def _can_be_repeated(decoding: Decoding, kept: list[Result]) -> bool:
    """False if the server samples with no seed, as then every reply differs from the kept one."""
    replies = [result for result in kept if isinstance(result, Reply)]
    return decoding.is_repeatable and not decoding.forced(replies).get("temperature")


def _varies_by_itself(request: Request, backend: Backend, store: Store) -> bool:
    """Whether a request that has just been asked gets yet another reply."""
    latest = store.fresh(store.key(request, 0))
    again = backend.probe(replace(request, results={}), filler=request)
    return latest is not None and not _are_alike(latest, again)


def _are_alike(kept: Result, new: Result) -> bool:
    if isinstance(kept, Likelihood) and isinstance(new, Likelihood):
        tolerance = _LIKELIHOOD_TOLERANCE
        return math.isclose(
            kept.log_probability, new.log_probability, rel_tol=tolerance, abs_tol=tolerance
        )
    if isinstance(kept, Reply) and isinstance(new, Reply) and kept.retrieved != new.retrieved:
        return False
    return _start_of(kept) == _start_of(new)


def _start_of(result: Result) -> str:
    if isinstance(result, Likelihood):
        return ""
    return ((result.reasoning or "") + result.text).strip()[:_COMPARED_CHARACTERS]
