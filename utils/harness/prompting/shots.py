"""Which docs precede a question."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from lm_eval.api.samplers import FirstNSampler, get_sampler

from ...messages import SeekqaError, log
from ...protocols.scoring import Doc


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
        self.depends_on_stop_seed = any("stop_seed" in doc for doc in docs[:1])
        self._docs: Sequence[Doc] = sampler(docs, rnd=seed).sample(len(docs))

    def before(self, doc: Doc) -> dict[int, Doc]:
        """The doc's shots, by their places in the pool.

        Train may overlap the evaluated split, so shots on the doc's own text are passed over.
        """
        unrelated = (
            (place, shot)
            for place, shot in enumerate(self._docs)
            if all(shot.get(key) != doc[key] for key in (self._cluster, "context"))
        )
        return dict(islice(unrelated, self.count))


def draw_shots(
    config: Any, splits: Mapping[str, Any], count: int, seed: int | None, cluster: str
) -> ShotPool | None:
    """`config` is lm-eval's config of the task. None stands for no shots."""
    shots = config.fewshot_config
    if not count:
        return None
    if shots.samples and not shots.split:
        docs = shots.samples() if callable(shots.samples) else shots.samples
    elif split := shots.split or config.training_split:
        docs = shots.process_docs(splits[split]).to_list()
    else:
        log.warning(f"{config.task} is zero-shot by protocol; --num_fewshot is ignored.")
        return None
    return ShotPool(docs, shots, seed, count, cluster)
