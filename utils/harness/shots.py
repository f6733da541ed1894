"""Draw a run's few-shot examples as the task's YAML says, with lm-eval's samplers."""

from lm_eval.api.samplers import FirstNSampler, get_sampler
from lm_eval.config.task import TaskConfig

from ..messages import SeekqaError, log
from ..protocols.scoring import Doc
from ..run.shots import ShotPool
from .splits import Splits


def draw_shots(
    config: TaskConfig, splits: Splits, count: int, seed: int | None, cluster_field: str
) -> ShotPool | None:
    """The pool from which each question gets `count` examples. None if there are to be none."""
    if not count:
        return None
    docs = _candidates(config, splits)
    if docs is None:
        log.warning(f"{config.task} is zero-shot by protocol; --num_fewshot is ignored.")
        return None

    shots = config.fewshot_config
    sampler = get_sampler(shots.sampler) if isinstance(shots.sampler, str) else shots.sampler
    is_seeded = sampler is not FirstNSampler
    if count > len(docs):
        is_listed = shots.fewshot_indices or shots.samples
        source = "the YAML" if is_listed else shots.split or "train"
        problem = f"{count} shots were asked for, but {source} has {len(docs)} usable docs."
        if is_seeded:
            raise SeekqaError(f"{problem} Lower --num_fewshot.")
        log.warning(f"{problem} All of them are used, as HELM does.")
    in_order = sampler(docs, rnd=seed).sample(len(docs))
    return ShotPool(in_order, min(count, len(docs)), cluster_field, is_seeded)


def _candidates(config: TaskConfig, splits: Splits) -> list[Doc] | None:
    """The docs that the YAML allows as examples. None if it names no source of any."""
    shots = config.fewshot_config
    split = shots.split or config.training_split
    docs: list[Doc]
    if shots.samples and not shots.split:
        docs = shots.samples() if callable(shots.samples) else shots.samples
    elif split:
        docs = shots.process_docs(splits[split]).to_list()
    else:
        return None

    indices = shots.fewshot_indices
    if not indices:
        return docs
    if max(indices) >= len(docs):
        raise SeekqaError(f"`fewshot_indices` has {max(indices)}, but of {len(docs)} docs.")
    return [docs[index] for index in indices]
