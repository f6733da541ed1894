"""Which train docs precede a question."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from lm_eval.api.samplers import get_sampler

from ..messages import SeekqaError, log

Doc = dict[str, Any]


class ShotPool:
    """Train docs in one order for the whole run.

    lm-eval would draw anew for each doc from one stream, which makes a prompt depend on
    `--samples` and on the number of ranks, and leaves prefix caches nothing to share.
    """

    def __init__(self, docs: Sequence[Doc], sampler: str, seed: int | None, count: int) -> None:
        self.is_seeded = sampler != "first_n"
        if count > len(docs):
            problem = f"{count} shots were asked for, but train has {len(docs)} usable dialogues."
            if self.is_seeded:
                raise SeekqaError(f"{problem} Lower --num_fewshot.")
            log.warning(f"{problem} All of them are used, as HELM does.")
        self.count = min(count, len(docs))
        self._docs: Sequence[Doc] = get_sampler(sampler)(docs, rnd=seed).sample(len(docs))

    def before(self, doc: Doc) -> list[Doc]:
        """A user's train file may overlap validation, and a shot must not give the answer away."""
        unrelated = (
            shot
            for shot in self._docs
            if shot["dialogue_id"] != doc["dialogue_id"] and shot["context"] != doc["context"]
        )
        return list(islice(unrelated, self.count))
