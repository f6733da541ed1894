"""The rules for comparing runs. Every command asks here.

- Two runs may be *paired* if they read the same records and have a metric in common.
- They have one *protocol* if their task definition, split and set-up agree too.
- They may be *ranked* if they also asked the same questions. A table gives them one column.
  With `--rows setup`, set-ups of one task are ranked too, if their questions and scorer agree.
- They are *pooled* if, beyond that, they are of one model. They then differ only in their draw.
"""

from collections.abc import Collection, Sequence
from dataclasses import fields

from ..messages import SeekqaError
from ..protocols.scoring import Metric
from ..records.signature import FIELDS, UNKNOWN_SEED, as_word, digest
from .run import Draw, Run, Setup

DRAW_FIELDS = [each.name for each in fields(Draw)]
_MEASURED = ("version", "definition", "split", "data", "docs", "doc_choice")
ANY_WINDOW = dict.fromkeys(["window", "trim"], "any (nothing trimmed)")

Words = dict[str, str]  # fields as the signature spells them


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
    first, second = a.measured, b.measured
    if first.records_hash and second.records_hash and first.records_hash != second.records_hash:
        # Within one results file, the other pairs of its tasks can still be compared.
        raise (IncomparableError if a.source is b.source else SeekqaError)(
            f"{a.task} in {a.source.where} and {b.task} in {b.source.where} ran on different data "
            f"({first.split}, hash {first.file_hash}, and {second.split}, hash "
            f"{second.file_hash}). Run both with the same `data` and `split`."
        )


def scored_alike(a: Run, b: Run) -> bool:
    """Whether the values that the two runs logged come from one formula."""
    first, second = a.description.parts, b.description.parts
    return all(first.get(key) == second.get(key) for key in ("process_results", "version"))


def protocol(run: Run) -> Words:
    """A field that the run does not know is left out."""
    measured = run.measured
    values = {"version": measured.version, "definition": measured.definition}
    values |= {"split": measured.split, **vars(run.setup)}
    if run.description.takes_context and not run.is_outside:
        values["context"] = run.setup.context or "paper"
    if run.is_outside:  # it knows only what its user declared
        values = {
            key: value for key, value in values.items() if value is not None and key != "train"
        }
    elif measured.origin == "unknown":
        del values["train"]
    return {key: as_word(value) for key, value in values.items()}


def draw(run: Run) -> Words:
    return {key: as_word(value) for key, value in vars(run.draw).items()}


def setting_of(run: Run, name: str) -> str:
    """Any setting of a run, as the signature spells it."""
    return (protocol(run) | draw(run) | {"step": as_word(run.model.step)}).get(name, "none")


def declared(run: Run) -> Words:
    """What the user said of a set-up that was made outside."""
    return {
        name: value for name in ("context", "budget") if (value := setting_of(run, name)) != "none"
    }


def differences(a: Run, b: Run) -> dict[str, tuple[str, str]]:
    """The fields of protocol and draw in which two runs differ, with each run's value."""
    first, second = (protocol(run) | draw(run) for run in (a, b))
    ignored = set() if a.task == b.task else {"version"}
    if a.setup.context == b.setup.context:  # each task's own, which only some tasks call "paper"
        ignored.add("context")
    if a.cut_nothing and b.cut_nothing:
        ignored |= ANY_WINDOW.keys()
    found = {
        key: (first[key], second[key])
        for key in FIELDS
        if key in first and key in second and key not in ignored and first[key] != second[key]
    }
    shows = (a.description.shows, b.description.shows)
    if a.task != b.task and shows[0] != shows[1] and "definition" in found:
        del found["definition"]  # what each shows says more than two hashes
        return {"shows": shows} | found
    return found


def is_same_protocol(a: Run, b: Run) -> bool:
    return all(key in DRAW_FIELDS for key in differences(a, b))


def ranking_keys(runs: Sequence[Run], swept: Collection[str] = ()) -> dict[Run, Words]:
    """For runs of one task: those with equal keys may be ranked against each other.

    A window that cut nothing does not count, unless another run was cut in the same set-up. So
    models with windows of 8,192 and 32,768 tokens that both read every paper whole share a key.
    If a third is trimmed at 8,192, the first joins it, and the second stands alone.
    `swept` names fields in which that other run may differ, so that a sweep keeps one window.
    """
    keys = {run: _ranking_key(run) for run in runs}
    blank = dict.fromkeys(swept, "")
    cutting = [keys[run] | blank for run in runs if not run.cut_nothing]
    keys = {
        run: key if "window" in swept or key | blank in cutting else key | ANY_WINDOW
        for run, key in keys.items()
    }
    inside = [key for run, key in keys.items() if not run.is_outside]
    return {
        run: _placed(run, key, inside, swept) if run.is_outside else key
        for run, key in keys.items()
    }


def _placed(run: Run, own: Words, inside: list[Words], swept: Collection[str]) -> Words:
    """A run from outside joins the plainest of lm-eval's set-ups on the same questions.

    It keeps a context or budget that its user declared, and has no value in a sweep otherwise.
    """
    measured = {name: own[name] for name in _MEASURED}
    hosts = [key for key in inside if key | measured == key] or inside or [own]
    wanted = {"context": "paper", "budget": "none"} | declared(run)

    def oddness(key: Words) -> tuple[int, int, int]:
        unlike = sum(key[name] != value for name, value in wanted.items())
        return (
            unlike,
            -hosts.count(key),
            sum(value not in ("none", "no", "0") for value in key.values()),
        )

    return (
        min(hosts, key=oddness)
        | measured
        | declared(run)
        | {name: own[name] for name in swept if name in own}
    )


def _ranking_key(run: Run) -> Words:
    unknown = {each.name: "none" for each in fields(Setup)} | {
        "version": "none",
        "train": "unknown",
    }
    words = unknown | protocol(run)
    del words["made_by"]
    return dict(sorted(words.items())) | {
        "data": (run.measured.records_hash or "unknown")[:12],
        "docs": run.measured.share_asked,
        "doc_choice": run.measured.choice,
    }


def study_keys(runs: Sequence[Run]) -> dict[Run, Words]:
    """For runs of a task and its variants: set-ups with equal keys may be ranked.

    That needs the same questions and scorer. If a variant makes its own docs, only the samples can
    tell whether its questions and references are the same.
    """

    def parts(run: Run, names: Sequence[str]) -> str:
        return str(digest([run.description.parts.get(name) for name in names]))

    own_docs = len({parts(run, ["custom_dataset", "process_docs"]) for run in runs}) > 1
    return {
        run: {name: _ranking_key(run)[name] for name in ("split", "data", "docs", "doc_choice")}
        | {"scorer": parts(run, ["process_results", "version", "metric_list", "cluster"])}
        | ({"questions": _questions_hash(run)} if own_docs else {})
        for run in runs
    }


def _questions_hash(run: Run) -> str:
    try:
        return str(
            digest(sorted((each.id or "", each.doc["answers"]) for each in run.read_questions()))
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
        key = run if run.draw.sampling_seed == UNKNOWN_SEED else run.draw
        if earlier := latest.get(key):
            repeats.append((earlier, run))
        latest[key] = run
    return list(latest.values()), repeats
