"""Evidence-F1 beside Answer-F1, from wherever a system's chosen evidence is known."""

import pytest

import seekqa
from seekqa.protocols.evidence import as_paragraphs
from support.running import evaluate, scores

BM25 = {"context": "bm25", "top_passages": 2}
ROWS = seekqa.export("qasper_full", "sample", **BM25)
CHOSEN = {row["id"]: row["context"] for row in ROWS}


def rows_with(key, texts=lambda chosen: chosen, reply_key="reply"):
    return [{"id": id, reply_key: "3 layers", key: texts(chosen)} for id, chosen in CHOSEN.items()]


def scored(rows, task="qasper_full", **settings):
    return seekqa.score(rows, task, "sample", **settings)["scores"]


@pytest.fixture(scope="module")
def authors():
    """By the authors' formula, which the tests of qasper_evidence hold to their script."""
    rows = [{"id": id, "predicted_evidence": chosen} for id, chosen in CHOSEN.items()]
    figure = scored(rows, "qasper_evidence")["evidence_f1"]
    assert 0.1 < figure < 0.9
    return pytest.approx(figure)


@pytest.mark.parametrize("task", ["qasper_full", "qasper_evidence"])
def test_every_source_gives_the_authors_figure(tmp_path, authors, task):
    def function(key):
        def answer(question):
            ids = dict(zip(question["passages"], question["passage_ids"], strict=True))
            return {"reply": "3 layers", key: [ids[text] for text in CHOSEN[question["id"]]]}

        return seekqa.evaluate(answer, tasks=task, data="sample", output_path=tmp_path)[task]

    def halves(chosen):
        words = [text.split() for text in chosen]
        return [" ".join(part) for own in words for part in (own[:-1], own[1:])]

    for figures in (
        function("context"),
        function("predicted_evidence"),
        scored(rows_with("context"), task),
        scored(rows_with("context", "\n".join), task),
        scored(rows_with("context", halves), task),
        scored(rows_with("predicted_evidence"), task),
        scored(rows_with("predicted_evidence", reply_key="predicted_answer"), task),
    ):
        assert figures["evidence_f1"] == authors


def test_a_ranking_with_top_passages_gives_it_too(authors):
    assert scores(evaluate("qasper_full", settings=BM25), "qasper_full")["evidence_f1"] == authors
    assert scored(rows_with("other"), **BM25)["evidence_f1"] == authors
    table = seekqa.recall("bm25", top_passages=2, metric="evidence_f1", data="sample")
    assert table.score[0] == authors


def test_it_is_not_given_where_the_evidence_is_not_known():
    whole_ranking = evaluate("qasper_full", settings={"context": "bm25"})
    assert "evidence_f1" not in scores(whole_ranking, "qasper_full")
    rows = rows_with("context")
    del rows[0]["context"]
    result = seekqa.score(rows, "qasper_full", "sample")
    assert "evidence_f1" not in result["scores"] and "no evidence_f1" in str(result["warnings"])
    with pytest.raises(seekqa.SeekqaError, match="1 of 13 replies have no context"):
        seekqa.score(rows, "qasper_evidence", "sample")


def test_one_score_never_mixes_two_sources():
    with_context = rows_with("context")
    with_evidence = [row | {"predicted_evidence": []} for row in with_context]
    for rows in ([*with_evidence[:5], *with_context[5:]], [*with_context[:5], *rows_with("x")[5:]]):
        result = seekqa.score(rows, "qasper_full", "sample", **BM25)
        assert "evidence_f1" not in result["scores"]
        assert "8 of 13 replies have no" in result["warnings"][-1]


FIRST, SECOND = (" ".join(f"{letter}{number}" for number in range(20)) for letter in "ab")


def words(text, start, stop):
    return " ".join(text.split()[start:stop])


@pytest.mark.parametrize(
    "texts, expected",
    [
        ([words(FIRST, 0, 6), words(FIRST, 8, 15)], [FIRST]),
        ([f"{words(FIRST, 15, 20)} {words(SECOND, 0, 9)}"], [SECOND]),
        ([f"{words(FIRST, 9, 20)} {words(SECOND, 0, 11)}"], [FIRST, SECOND]),
        ([f"{FIRST}\nShort one."], [FIRST, "Short one."]),
        (["b3 b4"], [SECOND]),
        (["5", words(SECOND, 0, 9)], [SECOND]),
        (["a summary in quite other words", ""], ["a summary in quite other words"]),
    ],
)
def test_which_paragraphs_a_text_stands_for(texts, expected):
    assert as_paragraphs(texts, [FIRST, SECOND, "Short one."]) == expected
