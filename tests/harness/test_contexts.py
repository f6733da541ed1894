"""The settings `context` and `budget`, through the real lm-eval."""

import bm25s
import pandas
import pytest
from transformers import AutoTokenizer

import seekqa
from seekqa import SeekqaError
from seekqa.protocols.contexts import evidence_recall
from support.records import DEV, data_folder, long_data, sample
from support.running import (
    DISTILGPT2,
    Scripted,
    evaluate,
    fields,
    load_task,
    prompts,
    scores,
    write_lines,
    write_variant,
)

TASK = "qasper_full"
TEST = {"split": "test", "tokenizer": DISTILGPT2}
TITLE = "TITLE: Restoring Peals from Ringing Notebooks"
DATA = "We transcribed 310 ringing notebooks from nine parish towers."
MODEL = "A pointer network then restores the missing rows of each peal."


@pytest.mark.parametrize(
    ("context", "shown", "recall"),
    [
        ("title", TITLE, 0),
        ("abstract", f"{TITLE}\nABSTRACT: We restore missing rows in bell ringers' notebooks.", 0),
        ("evidence", f"{TITLE}\n\n{DATA}\n{MODEL}", 1),
        ("bm25", f"{TITLE}\n\n{DATA}\n{MODEL}", 1),
    ],
)
def test_a_context_replaces_the_paper_and_nothing_else(context, shown, recall):
    whole, results = (evaluate(TASK, settings=TEST | given) for given in ({}, {"context": context}))
    row, paper = results["samples"][TASK][0], whole["samples"][TASK][0]["doc"]["context"]
    assert (row["doc"]["context"], row["evidence_recall"]) == (shown, recall)
    assert row["arguments"][0][0] == prompts(whole, TASK)[row["doc"]["id"]].replace(paper, shown)
    assert row["context_tokens"] == len(AutoTokenizer.from_pretrained(DISTILGPT2).encode(shown))
    assert fields(results, TASK) == fields(whole, TASK) | {"context": context}
    alias = results["results"][TASK]["alias"]
    assert f"[context {context}" in alias and ("gold evidence" in alias) == (context == "evidence")


def test_the_oracle_has_only_passages_that_are_evidence():
    docs = load_task(TASK, **TEST, context="evidence").eval_docs
    assert [doc["context"] for doc in docs][1:3] == [f"{TITLE}\n\n"] * 2  # a table's, and none


def test_the_default_is_signed_as_before():
    default, paper = (evaluate(TASK, settings=given) for given in ({}, {"context": "paper"}))
    assert default["results"] == paper["results"]
    assert fields(paper, TASK)["context"] == "none"


def test_bm25_indexes_a_paper_once_and_takes_papers_and_questions_without_words(
    tmp_path, monkeypatch
):
    papers, indexed, stock = sample(DEV), [], bm25s.BM25.index
    papers["sample-tides"]["full_text"] = [{"section_name": "", "paragraphs": ["a", " "]}]
    papers["sample-recipes"]["qas"][0]["question"] = "Is it?"
    papers["sample-recipes"]["qas"][1]["question"] = "Zebras?"
    monkeypatch.setattr(bm25s.BM25, "index", lambda *a, **k: indexed.append(1) or stock(*a, **k))
    data = data_folder(tmp_path / "data", {DEV: papers})
    contexts = load_task(TASK, data=data, context="bm25").eval_docs["context"]
    paragraphs = [
        text for part in papers["sample-recipes"]["full_text"] for text in part["paragraphs"]
    ]
    assert contexts[0] == contexts[1] and contexts[0].endswith(
        "\n".join(filter(str.strip, paragraphs))
    )
    assert len(indexed) == len(papers) - 1


def own_rows(key="context", id_key="id"):
    ids = load_task(TASK, **TEST).eval_docs["id"]
    return [{id_key: question, key: [MODEL, "{{ own }}"]} for question in ids]


@pytest.mark.parametrize("form", ["lists", "authors", "csv"])
def test_a_file_gives_its_texts_in_order_and_is_signed_by_name_and_hash(tmp_path, form):
    path = tmp_path / "a|b.jsonl"
    if form == "csv":
        pandas.DataFrame(own_rows()).assign(context=f"{MODEL}\n{{{{ own }}}}").to_csv(path)
    else:
        write_lines(path, own_rows(*["predicted_evidence", "question_id"] * (form == "authors")))
    results = evaluate(TASK, settings=TEST | {"context": path})
    assert prompts(results, TASK)["sample-bells-q0"].startswith(
        f"{TITLE}\n\n{MODEL}\n{{{{ own }}}}\n\nAnswer"
    )
    name = fields(results, TASK)["context"]
    assert name.startswith("a_b.jsonl@") and name in results["results"][TASK]["alias"]
    write_lines(path, [row | {"context": "other"} for row in own_rows()])
    [found] = seekqa.diff(results, evaluate(TASK, settings=TEST | {"context": path})).comparisons
    assert list(found.differences) == ["context"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            lambda rows: rows[2:],
            "mine.jsonl has no context for 2 of the 4 questions, such as sample-bells-q0",
        ),
        (lambda rows: rows + rows[:1], "duplicate question id"),
        (lambda rows: [{"id": "x", "text": "a"}] * 2, r"Its columns are \['id', 'text'\]"),
        (lambda rows: [row | {"context": None} for row in rows], "its context is missing"),
        (lambda rows: [row | {"context": str(row["context"])} for row in rows], "written as text"),
    ],
)
def test_a_bad_file_is_refused_before_the_model_runs(tmp_path, change, expected):
    model, path = Scripted(), write_lines(tmp_path / "mine.jsonl", change(own_rows()))
    with pytest.raises(SeekqaError, match=expected):
        evaluate(TASK, model, TEST | {"context": path})
    assert not model.requests


@pytest.mark.parametrize(
    ("task", "settings", "expected"),
    [
        (
            "qaspercut",
            {"context": "bm25"},
            "fixes what the model is shown",
        ),
        ("qasper_evidence", {"context": "title"}, "cannot take context=title"),
        ("qasper_builtin", {"context": "title"}, "cannot take context=title"),
        ("qasper_builtin", {"budget": 9}, "cannot take a budget"),
        (TASK, {"context": "bm26"}, "neither a file nor one of: paper, title"),
        ("quac", {"budget": 9}, "tokenizer=NAME"),
        ("quac", {"budget": 0}, "1 or more"),
    ],
)
def test_a_setting_that_cannot_work_says_why(task, settings, expected):
    with pytest.raises(SeekqaError, match=expected):
        evaluate(task, settings=settings)


def test_a_variant_takes_a_context(tmp_path):
    settings = write_variant(tmp_path, TASK, "doc_to_text: '{{context}} {{question}}'")
    results = evaluate("mine", settings=settings | TEST | {"context": "title"})
    assert prompts(results, "mine")["sample-bells-q0"] == f"{TITLE} How many notebooks are used?"


@pytest.mark.parametrize("task", [TASK, "qaspercut", "quac_own_history", "quac_helm"])
def test_a_budget_cuts_the_saved_context_and_is_not_trimming(tmp_path, task):
    data = long_data(tmp_path / "data", 20)
    results = evaluate(task, settings={"tokenizer": DISTILGPT2, "budget": 25, "data": data})
    whole = {doc["id"]: doc["context"] for doc in load_task(task, data=data).eval_docs}
    for row in results["samples"][task]:
        shown = row["doc"]["context"]
        assert whole[row["doc"]["id"]].startswith(shown) and f"{shown}\n" in row["arguments"][0][0]
        assert 23 <= row["context_tokens"] <= 25 and row["trimmed"] == 0
    assert (
        fields(results, task)["budget"] == "25"
        and "[budget 25]" in results["results"][task]["alias"]
    )


def test_recall_and_tokens_are_of_what_the_window_left():
    settings = TEST | {"window": 236}
    row = evaluate(TASK, settings=settings)["samples"][TASK][0]
    assert (row["trimmed"], row["evidence_recall"]) == (1, 5 / 9)
    shown = row["arguments"][0][0].partition("\n\nAnswer the question")[0]
    assert row["context_tokens"] == len(AutoTokenizer.from_pretrained(DISTILGPT2).encode(shown))
    assert scores(evaluate(TASK, "dummy"), TASK)["context_tokens"] == "N/A"


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("a b c d e f g", 1),
        ("c  d\ne f g | a b c d e", 1),
        ("b c d e f", 5 / 7),
        ("a b c d", 0),
        ("v w x y z", 1),
    ],
)
def test_recall_counts_words_in_runs_of_five_for_the_best_annotator(shown, expected):
    assert evidence_recall({"evidence": [["a b c d e f g"], ["v w x y z"], []]}, shown) == expected
    assert evidence_recall({"evidence": [["a b c d"], []]}, shown) is None
