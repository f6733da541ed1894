"""Read the rows of an lm-eval samples file into a run's questions."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..data.fields import Record, numbered
from ..messages import SeekqaError
from ..protocols.scoring import Scores
from ..records.description import Description
from ..records.question import Question
from ..records.reply import DOC_KEY, Reply
from ..records.states import review
from .files import RERUN, NoSamplesError, Saved, logged_prompt, logged_reply, read_samples
from .finding import samples_path

# Made once, since each is tested for every row.
_NUMBER_OR_NULL = int | float | None
_TEXT_OR_NUMBER = str | int


def sample_rows(results_path: Path | None, results: Saved, task: str) -> Iterator[Record]:
    """A task's samples: from the results if `simple_evaluate` gave them, or else from a file."""
    # lm-eval's command adds the hashes as it saves. Before 0.4.3 it saved neither of these keys.
    is_of_simple_evaluate = "n-samples" in results and "task_hashes" not in results
    if results_path is None or is_of_simple_evaluate:
        return _rows_in_results(results, task, str(results_path or "the results given"))
    return _rows_in_file(samples_path(results_path, results, task), results, task)


def _rows_in_results(results: Saved, task: str, where: str) -> Iterator[Record]:
    rows = (results.get("samples") or {}).get(task)
    if not rows:
        raise NoSamplesError(f"No samples are in {where}. Evaluate with log_samples=True.")
    # Reading changes a row, and the results are the caller's.
    copies = (dict(row) if isinstance(row, Mapping) else row for row in rows)
    yield from numbered(copies, f"{where}, {task}: sample")


def _rows_in_file(path: Path, results: Saved, task: str) -> Iterator[Record]:
    """The file's rows. After the last, it raises an error if any is missing."""
    task_hash = hashlib.sha256()
    doc_ids = set()
    for row in read_samples(path):
        for part in ("doc", "prompt", "target"):
            task_hash.update(str(row.fields.get(f"{part}_hash")).encode(errors="replace"))
        doc_ids.add(str(row.fields.get("doc_id")))
        yield row

    # lm-eval's count is wrong after some flags, but its hash of what it logged is not.
    expected = results.get("n-samples", {}).get(task, {}).get("effective")
    has_logged_hash = task_hash.hexdigest() == results["task_hashes"].get(task)
    is_complete = has_logged_hash or expected in (None, len(doc_ids))
    if not doc_ids or not is_complete:
        raise SeekqaError(
            f"{path} has {len(doc_ids)} samples, but the run scored {expected}: the file is "
            f"half-written or was edited. {RERUN}"
        )


@dataclass(frozen=True)
class SampleReader:
    """Makes questions of one run's samples, which are in today's format."""

    description: Description
    has_todays_rules: bool  # for lenient answers
    keeps_text: bool  # whether to keep the prompts and histories

    def questions(self, rows: Iterable[Record], shots: int | None) -> list[Question]:
        """A question for each row, with its states. `shots` is the run's number of examples."""
        wanted_filter = self.description.filter
        questions = []
        contexts: dict[str, str] = {}  # one copy of each, since all questions on a text repeat it
        for row in rows:
            if row.fields.get("filter", wanted_filter) != wanted_filter:
                continue
            question = self._question(row)
            question.context = contexts.setdefault(question.context, question.context)
            try:
                question.values |= self._unlogged_scores(question)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                row.fail(f"a field of its doc is missing or damaged ({error!r})")
            questions.append(question)
        review(questions, self.description.headline, shots)
        return questions

    def _question(self, row: Record) -> Question:
        """Check one row, and make a question of it. Long texts leave its doc, to save memory."""
        description = self.description
        doc = row.child("doc")
        doc.fields = {"title": "", "question": "", **doc.fields}  # A user's docs may lack these.
        doc.get("title", str, "text")
        doc.get("question", str, "text")
        if description.per_annotation:
            question_id = None
            context = doc.get("abstract", str, "text")
            doc.fields["answers"] = [doc.get("answer", str, "text")]
        else:
            question_id = doc.get("id", str, "text")
            context = doc.get("context", str, "text")
            doc.get("answers", list, "a list")
        cluster = str(doc.get(description.cluster, _TEXT_OR_NUMBER, "text"))
        doc.fields.pop("context", None)
        if not self.keeps_text:
            doc.fields.pop("background", None)
            doc.fields.pop("history", None)

        values = self._logged_scores(row)
        choices = description.choices
        reply = _likeliest_choice(row, choices) if choices else logged_reply(row)
        return Question(
            number=row.fields.get("doc_id", 0),
            id=question_id,
            cluster=cluster,
            doc=doc.fields,
            context=context,
            prompt=logged_prompt(row) if self.keeps_text else "",
            reply=reply,
            answer=description.scoring.answer(reply),
            values=values,
            target=str(row.fields.get("target")),
            received=logged_record(doc, reply),
        )

    def _logged_scores(self, row: Record) -> Scores:
        averaged = self.description.averaged
        names = _without_errors(*(row.fields.get("metrics") or averaged))
        values = {name: row.fields[name] for name in names if name in row.fields}
        for name in (*averaged, "trimmed"):
            if not isinstance(values.get(name), _NUMBER_OR_NULL):
                row.fail(f"the field {name!r} must be a number, but is {values[name]!r}")
        return values

    def _unlogged_scores(self, question: Question) -> Scores:
        """Every score after --predict_only, and the lenient one if its rule has changed since."""
        description = self.description
        is_unscored = description.headline not in question.values
        if is_unscored and question.id and description.packs_scorer:
            return description.packs_scorer(question.doc, [question.reply])

        lenient = description.lenient_metric
        if lenient is None or (self.has_todays_rules and lenient in question.values):
            return {}
        scoring = description.scoring
        assert scoring.metric and scoring.lenient_answer
        answer = scoring.lenient_answer(question.reply)
        return {lenient: scoring.metric.lenient_value(question.doc, answer)}


@cache
def _without_errors(*metrics: str) -> list[str]:
    return [name for name in metrics if not name.endswith("_stderr")]


def logged_record(doc: Record, text: str) -> Reply:
    """The record of a reply, which the pack saves inside the sample's doc."""
    saved = doc.child(DOC_KEY).fields if DOC_KEY in doc.fields else {}
    return Reply.restored(saved, text)


def _likeliest_choice(row: Record, choices: list[str]) -> str:
    try:
        likelihoods = [float(pair[0]) for pair in row.get("filtered_resps", list, "a list")]
        by_choice = dict(zip(choices, likelihoods, strict=True))
    except (TypeError, ValueError, LookupError):
        row.fail(f"'filtered_resps' does not hold the log-likelihoods of {' and '.join(choices)}")
    return max(by_choice, key=by_choice.__getitem__)
