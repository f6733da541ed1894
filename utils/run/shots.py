"""The few-shot examples of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..protocols.scoring import Doc


@dataclass(frozen=True)
class ShotPool:
    """The docs that may serve as examples, in one order for the whole run.

    lm-eval would draw anew for each question from one stream. That makes a prompt depend on
    `--samples` and on the number of ranks, and leaves prefix caches nothing to share.
    """

    docs: Sequence[Doc]
    count: int  # how many each question gets
    cluster_field: str  # the field of a doc that names its paper or dialogue
    is_seeded: bool  # whether their order was drawn, and so depends on the seed

    @property
    def depends_on_stop_seed(self) -> bool:
        """A doc whose turn was drawn with `stop_seed` has that seed as a field."""
        return bool(self.docs) and "stop_seed" in self.docs[0]

    def before(self, doc: Doc) -> dict[int, Doc]:
        """The examples to show before this doc, by their places in the pool.

        The train split may overlap the evaluated one, so those on the doc's own text are skipped.
        """
        chosen: dict[int, Doc] = {}
        for place, shot in enumerate(self.docs):
            if len(chosen) == self.count:
                break
            is_of_same_cluster = shot.get(self.cluster_field) == doc[self.cluster_field]
            if not is_of_same_cluster and shot.get("context") != doc["context"]:
                chosen[place] = shot
        return chosen
