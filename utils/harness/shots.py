"""Which docs precede a question."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from lm_eval.api.samplers import FirstNSampler, get_sampler

from ..messages import SeekqaError, log
from ..protocols.scoring import Doc


class ShotPool:
    """The docs to draw from, in one order for the whole run.

    lm-eval would draw anew for each doc from one stream, which makes a prompt depend on
    `--samples` and on the number of ranks, and leaves prefix caches nothing to share.
    """

    def __init__(
        self, docs: Sequence[Doc], config: Any, seed: int | None, count: int, cluster: str
    ) -> None:
        sampler = get_sampler(config.sampler) if isinstance(config.sampler, str) else config.sampler
        self.is_seeded, self._cluster = sampler is not FirstNSampler, cluster
        if indices := config.fewshot_indices:
            if max(indices) >= len(docs):
                raise SeekqaError(f"`fewshot_indices` has {max(indices)}, but of {len(docs)} docs.")
            docs = [docs[index] for index in indices]
        if count > len(docs):
            source = "the YAML" if indices or config.samples else config.split or "train"
            problem = f"{count} shots were asked for, but {source} has {len(docs)} usable docs."
            if self.is_seeded:
                raise SeekqaError(f"{problem} Lower --num_fewshot.")
            log.warning(f"{problem} All of them are used, as HELM does.")
        self.count = min(count, len(docs))
        self._docs: Sequence[Doc] = sampler(docs, rnd=seed).sample(len(docs))

    def before(self, doc: Doc, count: int) -> dict[int, Doc]:
        """By place in the pool. It may overlap the questions, and must not give an answer away."""
        unrelated = (
            (place, shot)
            for place, shot in enumerate(self._docs)
            if all(shot.get(key) != doc[key] for key in (self._cluster, "context"))
        )
        return dict(islice(unrelated, min(count, self.count)))
