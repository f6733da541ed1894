"""Read a retriever's output: TREC's or ColBERT's lines, BEIR's nested JSON, or PyTerrier's table.

Each becomes one row for each question, with the ids of its passages from best to worst.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from ..messages import SeekqaError
from .fields import Json, Record, is_nan
from .files import json_values
from .rows import row_id

RANKED_IDS = "(run)"  # the column that holds a row's passage ids


class _LineFormat(NamedTuple):
    """A format that has a line for each passage that was retrieved for a question."""

    fields: str  # for errors
    pattern: re.Pattern[str]


# As in `q1 Q0 paper-p3 1 12.5 bm25`. The constant Q0, which some tools write as 0, marks it.
_TREC = _LineFormat(
    "qid Q0 docid rank score tag",
    re.compile(
        r"(?P<question>\S+) \s+ Q?0 \s+ (?P<passage>\S+) \s+ (?P<rank>\S+) \s+ (?P<score>\S+)"
        r"(?: \s .* )?",
        re.IGNORECASE | re.VERBOSE,
    ),
)
# As in `q1 paper-p3 1 12.5`, where the score is optional and pandas may write the rank as 1.0.
# The question's id has no comma or semicolon, so that a line of a CSV is not taken for this.
_COLBERT = _LineFormat(
    "qid docid rank score",
    re.compile(
        r"(?P<question>[^\s,;]+) \s+ (?P<passage>\S+) \s+ (?P<rank>\d+) (?:\.0)?"
        r"(?: \s+ (?P<score>[-+.\de]+) )?",
        re.IGNORECASE | re.VERBOSE,
    ),
)
# The start of a JSON object whose first value is an object too, as in `{"q1": {`.
_NESTED_JSON_START = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*\{')


_WHOLE_NUMBER = re.compile(r"\d+(\.0*)?")  # pandas may write 1 as 1.0
_PASSAGE_COLUMNS = ("docno", "docid", "doc_id", "passage_id")


class _Line(NamedTuple):
    """A line of the file, and its number for errors."""

    number: int
    text: str


class _Hit(NamedTuple):
    """One passage that was retrieved for one question."""

    question: str
    passage: str
    rank: float  # lower is better; 0 if the file gives none
    score: float | None  # higher is better


def ranked_rows(text: str, name: str) -> list[Record] | None:
    """Return a row for each question in the file `name`, or None if it is no retriever's output."""
    if _NESTED_JSON_START.match(text):
        return _rows_of_nested_json(json_values(text, name), name)
    if text.lstrip().startswith(("{", "[")):  # any other JSON
        return None
    lines = _content_lines(text)
    if not lines:
        return None
    for line_format in (_TREC, _COLBERT):
        if line_format.pattern.fullmatch(lines[0].text):
            return _rows_of_lines(lines, line_format, name)
    return None


def _content_lines(text: str) -> list[_Line]:
    """Return the lines that are neither blank nor comments, without a CSV writer's quotes."""
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        stripped = line.strip()
        if stripped and not stripped.startswith("#"):
            unquoted = stripped.replace('"', "").strip()
            lines.append(_Line(number, unquoted))
    return lines


def _rows_of_lines(lines: list[_Line], line_format: _LineFormat, name: str) -> list[Record]:
    """Return a row for each question, from lines that must all have the format."""
    hits = []
    for line in lines:
        hit = _parse_hit(line.text, line_format)
        if hit is None:
            raise SeekqaError(
                f"{name}: line {line.number} is not `{line_format.fields}`, as the first is."
            )
        hits.append(hit)
    if all(hit.score is None for hit in hits):
        _refuse_scores_as_ranks(hits, name)
    return _rows_of_hits(hits, name)


def _refuse_scores_as_ranks(hits: list[_Hit], name: str) -> None:
    """The last of three columns should be a rank. A score there would reverse the order.

    Tools write the best passage first, so ranks rise down the file, and scores fall.
    """
    steps = [
        later.rank - earlier.rank
        for earlier, later in pairwise(hits)
        if earlier.question == later.question
    ]
    rises = any(step > 0 for step in steps)
    falls = any(step < 0 for step in steps)
    if falls and not rises:
        raise SeekqaError(
            f"{name}: its third column falls down the file, so it may be a rank or a score. Say "
            "which with a header of tab-separated names: qid, docno, and rank or score."
        )


def ranked_table(rows: list[Record], name: str) -> list[Record] | None:
    """Return a row for each question, if these rows are one for each hit, as PyTerrier's are.

    Such a row has a question's id, a passage's id, and a rank or a score or both.
    """
    passage_column = rows[0].first_key(_PASSAGE_COLUMNS) if rows else None
    if passage_column is None or rows[0].first_key(["rank", "score"]) is None:
        return None
    hits = []
    for row in rows:
        question = row_id(row)
        if question is None:
            row.fail("it has no `qid`")
        rank = _number_in(row, "rank") or 0.0
        hits.append(_Hit(question, row.reply(passage_column), rank, _number_in(row, "score")))
    return _rows_of_hits(hits, name)


def _number_in(row: Record, column: str) -> float | None:
    """Return the row's number in this column, or None if it has no such column."""
    if column not in row.fields:
        return None
    number = _as_number(row.reply(column))
    if number is None:
        row.fail(f"its {column} is no number")
    return number


def _as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return None if math.isnan(number) else number


def _rows_of_hits(hits: list[_Hit], name: str) -> list[Record]:
    """Return a row for each question, with the ids of its hits from best to worst."""
    hits_by_question: dict[str, dict[str, _Hit]] = defaultdict(dict)
    for hit in hits:
        hits_by_passage = hits_by_question[hit.question]
        if hit.passage in hits_by_passage:
            raise SeekqaError(
                f"{name} ranks {hit.passage!r} again for question {hit.question!r}. Keep one."
            )
        hits_by_passage[hit.passage] = hit

    rows = []
    for question, hits_by_passage in hits_by_question.items():
        passage_ids = _best_first(hits_by_passage.values(), name)
        rows.append(Record({"id": question, RANKED_IDS: passage_ids}, name))
    return rows


def _parse_hit(line: str, line_format: _LineFormat) -> _Hit | None:
    """Return the hit on a line, or None if it has another format or its score is no number."""
    match = line_format.pattern.fullmatch(line)
    if match is None:
        return None
    question, passage, rank_text, score_text = match.groups()
    score = _as_number(score_text) if score_text else None
    if score_text and score is None:
        return None
    # trec_eval ignores the rank, so some runs have a placeholder there.
    rank = float(rank_text) if _WHOLE_NUMBER.fullmatch(rank_text) else 0.0
    return _Hit(question, passage, rank, score)


def _best_first(hits: Iterable[_Hit], name: str) -> list[str]:
    """Return one question's passage ids by score, then rank, then falling id, as trec_eval has it.

    Ranks that contradict the scores are refused. The scores may then be distances, and would put
    the worst passage first.
    """
    ordered = sorted(hits, key=lambda hit: (hit.score or 0, -hit.rank, hit.passage), reverse=True)
    for better, worse in pairwise(ordered):
        if better.rank > worse.rank:
            raise SeekqaError(
                f"{name}: for question {better.question!r}, {worse.passage} is ahead by its rank, "
                f"but {better.passage} by its score. If the scores are distances, negate them. "
                "If the ranks mean nothing, set them all to 0."
            )
    return [hit.passage for hit in ordered]


def _rows_of_nested_json(values: list[Json], name: str) -> list[Record] | None:
    """Return the rows of {question id: {passage id: score}}, or None for any other JSON.

    The passages may be spread over several such objects, one to a line.
    """
    if not all(_is_scores_by_question(value) for value in values):
        return None
    scores_by_question: dict[str, dict[str, float]] = defaultdict(dict)
    for value in values:
        for question, scores in value.items():
            repeated = scores.keys() & scores_by_question[question].keys()
            if repeated:
                raise SeekqaError(
                    f"{name}: question {question!r} ranks {min(repeated)!r} twice. Keep one."
                )
            scores_by_question[question] |= scores

    rows = []
    for question, scores in scores_by_question.items():
        passage_ids = sorted(scores, key=scores.__getitem__, reverse=True)
        rows.append(Record({"id": question, RANKED_IDS: passage_ids}, name))
    return rows


def _is_scores_by_question(value: Json) -> bool:
    return isinstance(value, dict) and all(map(_is_score_by_passage, value.values()))


def _is_score_by_passage(value: Json) -> bool:
    """Whether the value is an object of numbers. NaN, true and false do not count."""
    if not isinstance(value, dict):
        return False
    return all(type(score) in (int, float) and not is_nan(score) for score in value.values())
