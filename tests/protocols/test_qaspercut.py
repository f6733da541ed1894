from hypothesis import given
from hypothesis import strategies as st

from seekqa.protocols import qaspercut as qasper
from support.records import load

PAPERS, _ = load("qasper", "validation", "sample")
DOCS = {doc["id"].removeprefix("sample-"): doc for doc in qasper.cut_at_evidence(PAPERS)}
short_text = st.text("ab\n", max_size=4)


@given(st.text("ab\n", max_size=30), st.lists(st.lists(short_text, max_size=2), max_size=3))
def test_the_cut_is_the_first_place_where_any_evidence_begins(text, evidence):
    strings = [string for strings in evidence for string in strings]
    offset, reason = qasper.find_cut(text, {"annotations": [{"evidence": e} for e in evidence]})
    if strings and all(string in text for string in strings):
        assert offset == next(i for i in range(31) if text.startswith(tuple(strings), i))
        assert reason == ("first_evidence" if offset else "evidence_at_start")
    else:
        assert (offset, reason) == (0, "evidence_not_found" if strings else "no_evidence")


def test_paper_text():
    sections = [{"name": "", "paragraphs": ["a", "b"]}, {"name": "Two", "paragraphs": []}]
    assert qasper.paper_text({"sections": sections}) == "\na\nb\n\nTwo\n\n"


def test_each_reason_for_the_offset():
    assert DOCS["recipes-q0"]["context"].startswith("Our parser is a two-layer")
    assert DOCS["recipes-q2"]["cut_reason"] == "evidence_not_found"
    assert DOCS["seeds-q0"]["cut_reason"] == "no_evidence"
    assert DOCS["seeds-q1"]["cut_reason"] == "evidence_at_start"


def test_evidence_counts_from_an_annotator_without_a_span():
    assert DOCS["tides-q0"]["context"].startswith("A template such as {question} or {{ height }}")


def test_answers_keep_duplicates_and_questions_without_a_span_go():
    assert DOCS["recipes-q1"]["answers"] == ["community cookbooks"] * 2
    assert not DOCS.keys() & {"recipes-q3", "seeds-q2", "notices-q1"}


def test_answer_f1_has_one_reference_per_annotator():
    assert DOCS["tides-q0"]["annotator_answers"] == ["Welsh, Norwegian", "Welsh and Norwegian"]
    assert DOCS["tides-q1"]["annotator_answers"] == ["in 71% of trials", "Unanswerable"]
    assert DOCS["tides-q2"]["annotator_answers"] == ["No", "No", "Welsh and Norwegian"]


def test_the_other_contexts_have_the_same_questions():
    whole, abstract = qasper.whole_paper(PAPERS), qasper.abstract_only(PAPERS)
    for cut, uncut, short in zip(DOCS.values(), whole, abstract, strict=True):
        assert cut["id"] == uncut["id"] == short["id"]
        assert uncut["context"][cut["cut_offset"] :] == cut["context"]
    assert abstract[-1]["context"] == (
        "TITLE: Expanding Abbreviations in Station Notices\n"
        "ABSTRACT: We study abbreviations in railway notices."
    )
