"""The heuristics that read a user's tables and rankings, and the writing of a command's output."""

import errno

import pytest

from seekqa import SeekqaError
from seekqa.data.fields import numbered
from seekqa.data.output import write_output
from seekqa.data.rankings import contexts_in
from seekqa.data.retrieval_runs import RANKED_IDS, ranked_rows
from seekqa.data.tables import table_rows

PASSAGES = {"p1": "The first passage.", "p2": "The second passage."}


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ('id\treply\nq1\t"Yes"\n', '"Yes"'),
        ('id\treply\nq1\t"Yes" he said\n', '"Yes" he said'),
        ('id\treply\nq1\t"He said ""no"" twice"\n', 'He said "no" twice'),
        ('id\treply\nq1\t"Yes, twice"\n', "Yes, twice"),
        ('"id"\t"reply"\n"q1"\t"Yes"\n', "Yes"),
    ],
)
def test_a_tsvs_quotation_marks_are_text_unless_a_csv_writer_made_them(text, reply):
    [row] = table_rows(text, "replies.tsv")
    assert row.fields == {"id": "q1", "reply": reply}


def contexts_of(items):
    return contexts_in(numbered([{"context": items}], "row"), ["context"], PASSAGES)


def test_a_short_item_among_texts_is_a_text():
    items = ["Table 2", "Some words.", "Some more words."]
    assert contexts_of(items) == [items]


@pytest.mark.parametrize("items", [["p1", "p2", "p9"], ["p9", "p8", "Some words."]])
def test_a_short_item_among_ids_is_an_unknown_id(items):
    with pytest.raises(SeekqaError, match="'p9' looks like an id"):
        contexts_of(items)


def test_ties_in_a_trec_run_go_by_rank_and_then_by_falling_id():
    lines = ["q1 Q0 p1 2 0.5 tag", "q1 Q0 p3 2 0.5 tag", "q1 Q0 p2 1 0.5 tag"]
    [row] = ranked_rows("\n".join(lines), "run")
    assert row.fields[RANKED_IDS] == ["p2", "p3", "p1"]


def test_a_full_disk_leaves_the_old_output_whole(tmp_path):
    def chunks():
        yield b"half of the new"
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "report.html"
    path.write_bytes(b"old")
    with pytest.raises(SeekqaError, match="No space left"):
        write_output(path, chunks())
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
