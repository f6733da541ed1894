"""The rules for comparing runs. Every command asks here.

- Two runs may be *paired* if they read the same records and have a metric in common.
- They have one *protocol* if their task definition, split and set-up agree too.
- They may be *ranked* if they also asked the same questions. A table gives them one column.
  With `--rows setup`, set-ups of one task are ranked too, if their questions and scorer agree.
- They are *pooled* if, beyond that, they are of one model. They then differ only in their draw.
"""

from collections.abc import Sequence

from ..messages import SeekqaError
from ..protocols.scoring import Metric
from ..records.hashing import digest
from ..records.setting import UNKNOWN, Role
from ..records.setup import names_of
from .differences import Values, setups_of, with_outside_runs_placed, without_idle_windows
from .run import Run


class IncomparableError(SeekqaError):
    pass


def common_metric(a: Run, b: Run) -> tuple[str, Metric | None]:
    """The metric on which two runs are paired: its name, and its formula if the pack has one."""
    first, second = a.description, b.description
    if first.corpus != second.corpus:
        raise IncomparableError(
            f"{a.task} and {b.task} are on different data sets, so they have no shared questions. "
            "Pick two QASPER tasks or two QuAC tasks."
        )
    by_values = first.scorer == second.scorer or not (first.packs_scorer and second.packs_scorer)
    if by_values and not (first.per_annotation or second.per_annotation):
        for name in first.averaged:
            if name in second.averaged:
                metric = first.scoring.metric if first.scorer == second.scorer else None
                return name, metric if metric and metric.name == name else None
    if (metric := first.scoring.common_metric) and metric == second.scoring.common_metric:
        return metric.name, metric
    raise IncomparableError(
        f"{a.task} and {b.task} have no metric in common, so nothing can be subtracted."
    )


def require_same_records(a: Run, b: Run) -> None:
    """A stock run does not record its data, so it passes."""
    first, second = a.setup, b.setup
    if first.data and second.data and first.data != second.data:
        # Within one results file, the other pairs of its tasks can still be compared.
        raise (IncomparableError if a.source is b.source else SeekqaError)(
            f"{a.task} in {a.source.where} and {b.task} in {b.source.where} ran on different data "
            f"({first.split}, hash {first.data}, and {second.split}, hash "
            f"{second.data}). Run both with the same `data` and `split`."
        )


def scored_alike(a: Run, b: Run) -> bool:
    """Whether the values that the two runs logged come from one formula."""
    first, second = a.description.parts, b.description.parts
    return all(first.get(key) == second.get(key) for key in ("process_results", "version"))


def ranking_keys(runs: Sequence[Run], swept: str | None) -> dict[Run, Values]:
    """For runs of one task: those with equal keys may be ranked against each other."""
    setups = setups_of(runs, Role.MEASURED, Role.QUESTIONS, Role.ASKED)
    free = ["shots", "train"] if swept == "shots" else [swept] if swept else []  # shots read train
    return with_outside_runs_placed(without_idle_windows(setups, free), swept)


def study_keys(runs: Sequence[Run]) -> dict[Run, Values]:
    """For runs of a task and its variants: set-ups with equal keys may be ranked.

    That needs the same questions and scorer. If a variant makes its own docs, only the samples can
    tell whether its questions and references are the same.
    """

    def parts(run: Run, names: Sequence[str]) -> str:
        return str(digest([run.description.parts.get(name) for name in names]))

    own_docs = len({parts(run, ["custom_dataset", "process_docs"]) for run in runs}) > 1
    return {
        run: {name: run.setup[name] for name in ("split", *names_of(Role.QUESTIONS))}
        | {"scorer": parts(run, ["process_results", "version", "metric_list", "cluster"])}
        | ({"questions": _questions_hash(run)} if own_docs else {})
        for run in runs
    }


def _questions_hash(run: Run) -> str:
    try:
        return str(
            digest(sorted((item.id or "", item.doc["answers"]) for item in run.read_questions()))
        )
    except SeekqaError:
        return f"unknown, in {run.source.where}"


def pooled(runs: Sequence[Run]) -> tuple[list[Run], list[tuple[Run, Run]]]:
    """Of one model's runs with one ranking key: the latest of each draw, and each repeat.

    A repeat is given with the later run that takes its place.
    """
    latest: dict[object, Run] = {}
    repeats = []
    for run in sorted(runs, key=lambda run: run.source.date):
        # Sampling without a known seed is a new draw each time.
        is_new = run.setup.sampling_seed is UNKNOWN and not run.is_outside
        key = run if is_new else tuple(run.setup[name] for name in names_of(Role.DRAW))
        if earlier := latest.get(key):
            repeats.append((earlier, run))
        latest[key] = run
    return list(latest.values()), repeats
