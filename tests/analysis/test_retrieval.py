"""Retrievers without a reader, and rankings as retrieval tools write them."""

import json
import random
import shutil

import pandas
import pytest

import seekqa
from seekqa import SeekqaError
from seekqa.cli import main
from seekqa.protocols.contexts import evidence_recall
from support.running import (
    DISTILGPT2,
    ROOT,
    evaluate,
    fields,
    load_task,
    read_lines,
    samples_file,
    save_run,
    write_lines,
)

TASK, DATA = "qasper_full", {"data": "sample"}
ROWS = seekqa.export(TASK, "sample", context="bm25")


def ranked_ids(row):
    return [row["passage_ids"][row["passages"].index(text)] for text in row["context"]]


def contexts(path, **settings):
    return list(load_task(TASK, context=path, **settings).eval_docs["context"])


@pytest.mark.parametrize(
    ("by", "values", "names"),
    [("budget", [20, 45], ["bm25", "paper"]), ("top_passages", [1, 2], ["bm25", "evidence"])],
)
def test_recall_is_the_table_of_a_readers_runs(by, values, names):
    settings = {"tokenizer": DISTILGPT2, "model_name": "m"}
    runs = [
        evaluate(TASK, settings=settings | {"context": name, by: value})
        for name in names
        for value in values
    ]
    read = seekqa.table(runs, rows="setup", by=by, metric="evidence_recall")
    alone = seekqa.recall(*names, **{by: values}, tokenizer=DISTILGPT2, **DATA)
    same = ["context", "by", "budget", "score", "low", "high", "n", "rank", "metric", "docs"]
    pandas.testing.assert_frame_equal(alone[same], read[same])
    assert list(alone) == list(read) and alone.score.nunique() > 2


def test_the_command_takes_the_tables_flags(tmp_path, capsys):
    flags = ["--top-passages", "2,1", "--data", "sample", "--plot", str(tmp_path / "plot.pdf")]
    assert main(["recall", "bm25", "evidence", *flags, "--json"]) == 0
    assert [cell["by"] for cell in json.loads(capsys.readouterr().out)["cells"]] == list("1122")
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("context", "options", "expected"),
    [
        ("paper", {"top_passages": 2}, "needs a context that is a list"),
        ("bm25", {"budget": 9}, "--tokenizer"),
        ("bm25", {"top_passages": "1,0"}, "Give 1 or more"),
        ("bm26", {}, "neither a file nor"),
    ],
)
def test_what_cannot_be_measured_says_why(context, options, expected):
    with pytest.raises(SeekqaError, match=expected):
        seekqa.recall(context, **options, **DATA)


def test_top_passages_is_signed_exported_and_comes_before_the_budget():
    settings = {"context": "bm25", "top_passages": 1}
    results = evaluate(TASK, settings=settings | {"budget": 500, "tokenizer": DISTILGPT2})
    exported = seekqa.export(TASK, "sample", **settings)
    assert fields(results, TASK)["top_passages"] == "1"
    for sample, row, whole in zip(results["samples"][TASK], exported, ROWS, strict=True):
        assert row["context"] == whole["context"][:1]
        assert sample["doc"]["context"] == f"TITLE: {row['title']}\n\n{row['context'][0]}"
    with pytest.raises(SeekqaError, match="cannot take top_passages=1"):
        evaluate("qaspercut", settings={"top_passages": 1})


@pytest.mark.parametrize("size", [5, 8, 32])
def test_recall_is_fair_to_chunks(size):
    words = [f"w{number}" for number in range(5 * 8 * 32)]
    chunks = [" ".join(words[start : start + size]) for start in range(0, len(words), size)]
    random.Random(size).shuffle(chunks)
    assert evidence_recall({"evidence": [[" ".join(words)]]}, "\n".join(chunks)) == 1


def test_passage_ids_are_unique_and_have_no_white_space():
    pairs = {pair for row in ROWS for pair in zip(row["passage_ids"], row["passages"], strict=True)}
    assert len(dict(pairs)) == len(pairs) and all(len(key.split()) == 1 for key, _ in pairs)


FORMS = {
    "ids": lambda row: {"context": ranked_ids(row)},
    "ids in one text": lambda row: {"context": "\n".join(ranked_ids(row))},
    "ragas": lambda row: {"contexts": row["context"]},
    "newer ragas": lambda row: {"retrieved_contexts": row["context"], "user_input": "?"},
    "dpr": lambda row: {"ctxs": [{"id": 7, "text": text} for text in row["context"]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_one_reader_serves_a_context_file_and_a_file_of_replies(tmp_path, form):
    rows = [
        {"id": row["id"], "reply": "x"} | FORMS[form](row | {"context": row["context"][:1]})
        for row in ROWS
    ]
    path = write_lines(tmp_path / "mine.jsonl", rows)
    assert contexts(path) == contexts("bm25", top_passages=1)
    [expected] = seekqa.recall("bm25", top_passages=1, **DATA).score
    assert 0 < seekqa.score(path, TASK, "sample")["scores"]["evidence_recall"] == expected < 1


def test_a_trec_run_is_ordered_by_score_and_then_by_falling_id(tmp_path):
    lines = [
        f"{row['id']}\tQ0 {key} 1 {-(place // 2)}e0 tag\r\n"
        for row in ROWS
        for place, key in enumerate(row["passage_ids"])
    ]
    random.Random(0).shuffle(lines)
    (path := tmp_path / "run.trec").write_text("".join(lines))
    for row, context in zip(ROWS, contexts(path, top_passages=2), strict=True):
        assert context.endswith(f"\n\n{row['passages'][1]}\n{row['passages'][0]}")
    for line, expected in [
        (lines[0], "again"),
        (f"{ROWS[0]['id']} Q0 other 1 0 tag", "no passage of this data"),
        (f"{ROWS[0]['id']} Q0 other 1 high tag", "is not `qid Q0"),
    ]:
        path.write_text("".join(lines) + line)
        with pytest.raises(SeekqaError, match=expected):
            contexts(path)


def test_qrels_name_the_oracles_passages(capsys):
    assert main(["export", "--task", TASK, "--data", "sample", "--qrels"]) == 0
    expected = [
        f"{row['id']} 0 {key} 1"
        for row in seekqa.export(TASK, "sample", context="evidence")
        for key in ranked_ids(row)
    ]
    assert capsys.readouterr().out.splitlines() == expected != []


def test_evidence_may_be_named_by_our_ids_but_by_no_others():
    def evidence_f1(evidence):
        rows = [{"question_id": row["id"], "predicted_evidence": evidence(row)} for row in ROWS]
        return seekqa.score(rows, "qasper_evidence", "sample")["scores"]["evidence_f1"]

    assert (
        evidence_f1(lambda row: ranked_ids(row)[:1])
        == evidence_f1(lambda row: row["context"][:1])
        > 0
    )
    with pytest.raises(SeekqaError, match="'doc3_p1' looks like an id"):
        evidence_f1(lambda row: ["doc3_p1"])
    rows = [{"question_id": row["id"], "predicted_evidence": ["intro"]} for row in ROWS]
    [warning] = seekqa.score(rows, "qasper_evidence", "sample")["warnings"]
    assert warning.startswith("No predicted_evidence or context is a passage")


def test_a_csv_holds_a_ranking_as_ids_on_several_lines(tmp_path):
    rows = [{"id": row["id"], "context": "\n".join(ranked_ids(row))} for row in ROWS]
    pandas.DataFrame(rows).to_csv(tmp_path / "mine.csv")
    assert contexts(tmp_path / "mine.csv", top_passages=2) == contexts("bm25", top_passages=2)


@pytest.mark.parametrize("context", [["doc3_p1", "doc3_p2"], "17", ["chunk 3"], "1\n2\n3\n4"])
def test_a_pipelines_own_ids_never_become_a_prompt(tmp_path, context):
    path = write_lines(tmp_path / "mine", [{"id": row["id"], "context": context} for row in ROWS])
    with pytest.raises(SeekqaError, match="looks like an id"):
        contexts(path)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("context", value) for value in ([{"text": "a b"}], [3, 1], [], [["a", 1]], {"a": 1})),
        *(("reply", value) for value in (["a", "b"], ("a", "b"), ("a",))),
    ],
)
def test_a_list_that_pandas_wrote_into_a_csv_is_refused(tmp_path, column, value):
    rows = [
        {"id": row["id"], "reply": "[3, 1]", "context": "[1] A [2]", column: value} for row in ROWS
    ]
    pandas.DataFrame(rows).to_csv(tmp_path / "mine.csv")
    with pytest.raises(SeekqaError, match=f"'{column}' holds a list that was written as text"):
        seekqa.score(tmp_path / "mine.csv", TASK, "sample")


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"budget": 30}, "words, over the budget of 30"),
        ({"budget": 30, "tokenizer": DISTILGPT2}, "tokens, over the budget of 30"),
        ({"context": "bm25", "top_passages": 1}, r"has \d+ passages"),
        ({"context": "title"}, "not what context=title gives"),
    ],
)
def test_what_was_declared_is_checked_against_the_rows(declared, expected):
    rows = [row | {"reply": "x"} for row in ROWS]
    assert seekqa.score(rows, TASK, "sample", context="bm25", budget=900)["label"]
    with pytest.raises(SeekqaError, match=expected):
        seekqa.score(rows, TASK, "sample", **declared)


def test_a_context_in_some_rows_gives_no_recall_in_any_form(tmp_path):
    frame = pandas.DataFrame({"id": row["id"], "reply": "x"} for row in ROWS)
    frame.loc[:2, "context"] = [" ".join(row["passages"]) for row in ROWS[:3]]
    frame.to_csv(tmp_path / "mine.csv")
    for source in (frame, tmp_path / "mine.csv"):
        result = seekqa.score(source, TASK, "sample")
        assert "evidence_recall" not in result["scores"]
        assert result["warnings"][0].startswith("10 of 13 replies have no context")


@pytest.mark.parametrize("title", ["Run 3, with BM25\n", "Replies;;\r\n;;\r\n", "sep=;\n"])
def test_a_title_above_the_header_changes_nothing(tmp_path, title):
    frame = pandas.DataFrame({"id": row["id"], "reply": row["context"][0]} for row in ROWS)
    (tmp_path / "mine.csv").write_text(title + frame.to_csv(sep=";"))
    assert seekqa.score(tmp_path / "mine.csv", TASK, "sample") == seekqa.score(
        frame, TASK, "sample"
    )


def test_an_older_run_gets_todays_recall_or_is_not_ranked(tmp_path):
    old = shutil.copytree(ROOT / "tests" / "frozen" / "run_format_3", tmp_path / "old")
    path = samples_file(old, TASK)
    asked = [row["doc_id"] for row in read_lines(path)]
    write_lines(
        path,
        [row | {"evidence_recall": row["evidence_recall"] and 0.01} for row in read_lines(path)],
    )
    settings = {"pretrained": DISTILGPT2, "window": 400, "model_name": "new"}
    new = save_run(tmp_path / "new", TASK, settings=settings, samples={TASK: asked})
    rows = (
        seekqa.questions(tmp_path)
        .query("task == @TASK")
        .pivot(index="id", columns="model", values="evidence_recall")
    )
    assert rows.iloc[:, 0].equals(rows.iloc[:, 1]) and rows.iloc[:, 0].sum() > 0
    frame = seekqa.table(old, new, tasks=TASK, metric="evidence_recall")
    assert frame.score.nunique() == 1 and "earlier rule" not in "".join(frame.cautions)

    path.unlink()
    frame = seekqa.table(old, new, tasks=TASK, metric="evidence_recall")
    assert (
        list(frame["rank"]) == ["", ""]
        and sum("earlier rule" in text for text in frame.cautions) == 1
    )
