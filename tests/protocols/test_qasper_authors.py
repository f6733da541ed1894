import pytest
from hypothesis import given
from hypothesis import strategies as st

import seekqa
from seekqa import SeekqaError
from seekqa.cli import main
from seekqa.protocols.qasper_evidence import score_qasper_evidence
from support.records import DEV, SAMPLE_FOLDER, data_folder, sample
from support.running import (
    DISTILGPT2,
    LAX,
    Scripted,
    evaluate,
    fields,
    prompts,
    scores,
    write_lines,
)

TEST = {"split": "test"}


def test_the_prompts():
    results = evaluate("qasper_full,qasper_evidence", settings=TEST)
    start = (
        "TITLE: Restoring Peals from Ringing Notebooks\n"
        "ABSTRACT: We restore missing rows in bell ringers' notebooks.\n\nData\n"
    )
    first = "We transcribed 310 ringing notebooks from nine parish towers."
    second = "A pointer network then restores the missing rows of each peal."
    assert prompts(results, "qasper_full")["sample-bells-q0"] == (
        f"{start}{first}\n \n\nModel\n{second}\n\n\nAnswer the question from the paper above, on "
        "one line and without explanation. Copy the shortest phrase that answers it where you can, "
        "and separate several with commas. For a yes/no question write Yes or No. If the paper "
        "does not say, write Unanswerable.\nQuestion: How many notebooks are used?\nAnswer:"
    )
    assert prompts(results, "qasper_evidence")["sample-bells-q0"] == (
        f"{start}[1] {first}\nModel\n[2] {second}\n[3] Figure 1: A page of a notebook.\n"
        "[4] Table 1: Rows restored, by tower.\n\nWhich of the numbered passages above are needed "
        "to answer the question? Write their numbers on one line, separated by commas, or None if "
        "the paper does not answer it.\nQuestion: How many notebooks are used?\nPassages:"
    )
    assert scores(results, "qasper_evidence")["evidence_f1"] == 1
    assert "seekqa's prompt) [test split]" in results["results"]["qasper_full"]["alias"]


def test_types_follow_the_best_reference_and_an_empty_group_is_not_a_number():
    model = Scripted(lambda doc: "310 notebooks" if "bells-q0" in doc["id"] else "Yes")
    figures = scores(evaluate("qasper_full", model, TEST, limit=3), "qasper_full")
    kinds = ("extractive", "abstractive", "boolean", "unanswerable")
    assert [figures[f"answer_f1_{kind}"] for kind in kinds] == ["N/A", 1, 1, 0]
    assert figures["answer_f1"] == 2 / 3


def test_visibility_counts_only_questions_that_have_a_span_or_evidence():
    def printable(task, metric, window):
        results = evaluate(task, settings=TEST | {"pretrained": DISTILGPT2, "window": window})
        return [row[metric] for row in results["samples"][task]]

    assert printable("qasper_full", "answer_visible", 1000) == [1, None, None, 1]
    assert printable("qasper_evidence", "evidence_visible", 1000) == [1, 1, None, 1]
    assert printable("qasper_evidence", "evidence_visible", 245)[:3] == [1, 0, None]


def evidence_f1(answer, evidence, items="abcb"):
    return score_qasper_evidence({"items": list(items), "evidence": evidence}, [answer])[
        "evidence_f1"
    ]


@pytest.mark.parametrize(
    ("answer", "evidence", "expected"),
    [
        ("None", [[]], 1),
        ("**none.**", [[]], 1),
        ("The paper doesn't answer it.", [[]], 1),
        ("", [[]], 0),
        ("The relevant passages are:", [[]], 0),
        ("These passages are not stated in order:", [[]], 0),
        ("Internal server error", [[]], 0),
        ("1", [[], ["b"]], 0),
        ("[1]\u2013[3]", [["a", "b", "c"]], 1),
        ("Passages 2, 2 and 4", [["b"]], 1),
        ("1, 0, 9", [["a"]], 0.5),
        ("1", [["a", "a"]], 2 / 3),
        ("1-999999999999", [["a"]], 2 / 999999999999),
        ("9" * 5000, [["a"]], 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers_name_passages(answer, evidence, expected):
    assert evidence_f1(answer, evidence) == pytest.approx(expected, rel=1e-9)


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 3)), max_size=4))
def test_a_range_is_its_numbers(ranges):
    short = ", ".join(f"{low}-{low + more}" for low, more in ranges)
    numbers = {low + step for low, more in ranges for step in range(more + 1)}
    predicted = {"abcb"[number - 1] if 1 <= number <= 4 else number for number in numbers}
    expected = 2 * len(predicted & {"a", "b"}) / (len(predicted) + 2)
    assert evidence_f1(short, [["a", "b"]]) == pytest.approx(expected)


def test_the_test_split_is_signed_and_quac_has_none():
    results = evaluate("qaspercut", settings=TEST)
    assert list(prompts(results, "qaspercut")) == ["sample-bells-q0", "sample-ferries-q0"]
    assert fields(results, "qaspercut")["split"] == "test"
    with pytest.raises(SeekqaError, match="split=test: QuAC has no public split"):
        evaluate("quac", settings=TEST)


def test_a_lone_file_is_not_taken_for_another_split():
    with pytest.raises(
        SeekqaError, match="is the validation file, but the run asks for split=test"
    ):
        evaluate("qasper_full", settings={"data": SAMPLE_FOLDER / DEV, "split": "test"})


def test_an_annotation_without_an_answer_is_named(tmp_path):
    papers = sample(DEV)
    del papers["sample-tides"]["qas"][1]["answers"][1]["answer"]["unanswerable"]
    with pytest.raises(SeekqaError, match="question 'sample-tides-q1'"):
        evaluate("qasper_full", settings={"data": data_folder(tmp_path / "d", {DEV: papers})})


def test_the_authors_prediction_file(tmp_path, capsys):
    row = {"question_id": "sample-bells-q1", "predicted_answer": "\nYes\nindeed"}
    row["predicted_evidence"] = ["FLOAT SELECTED: Table 1: Rows restored, by tower.", "other"]
    path = write_lines(tmp_path / "predictions.jsonl", [row])
    for task, metric in (("qasper_full", "answer_f1"), ("qasper_evidence", "evidence_f1")):
        result = seekqa.score(path, task, "sample", split="test")
        assert result["scores"][metric] == 2 / 3
        assert result["missing_as_zero"] == pytest.approx({metric: 1 / 6, "evidence_f1": 1 / 6})
    main(["score", str(path), "--task", "qasper_full", "--data", "sample", "--split", "test"])
    assert "as the authors' script does: answer_f1 0.1667" in capsys.readouterr().out


def test_the_authors_format_takes_flags_reasoning_and_evidence_alone(tmp_path):
    def scored(task, metric, **row):
        path = write_lines(tmp_path / "rows", [{"question_id": "sample-bells-q1"} | row])
        result = seekqa.score(path, task, "sample", split="test", think_end_token="[/THINK]")
        return result["scores"][metric], result["scores"]["empty"]

    for answer, expected in ((True, 1), (False, 0), ("[THINK]No\n[/THINK]\nYes", 1)):
        assert scored("qasper_full", "answer_f1", predicted_answer=answer) == (expected, 0)
    caption = "FLOAT SELECTED: Table 1: Rows restored, by tower."
    assert scored("qasper_evidence", "evidence_f1", predicted_evidence=[caption]) == (1, 0)
    assert scored("qasper_evidence", "evidence_f1", predicted_evidence=[]) == (0, 0)


@pytest.mark.parametrize("reply", [None, "The relevant passages are:\nNone"])
def test_a_reply_that_names_nothing_is_not_an_abstention(reply):
    results = evaluate(
        "qasper_evidence", Scripted(lambda doc: reply), LAX, limit=7 if reply is None else None
    )
    figures = scores(results, "qasper_evidence")
    assert (figures["evidence_f1"], results["versions"]["qasper_evidence"]) == (0, 2)
    assert figures["evidence_f1_lenient"] == (3 / 13 if reply else 0)
