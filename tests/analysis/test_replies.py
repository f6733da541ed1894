"""The same replies give the same scores in every form in which people have them."""

import csv
import json

import pandas
import pytest

import seekqa
from seekqa.cli import main
from seekqa.outside.reply_files import read_replies
from support.records import DEV, data_folder, sample
from support.running import (
    Scripted,
    evaluate,
    load_task,
    run_command,
    samples_file,
    save_run,
    scores,
    write_lines,
)

SPANS = ["007", "None", "N/A", "1871", 'a; "b",\tc é']


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    papers = sample(DEV)
    questions = [q for paper in papers.values() for q in paper["qas"]]
    with_span = [q for q in questions if q["answers"][0]["answer"]["extractive_spans"]]
    for question, span in zip(with_span, SPANS, strict=False):
        question["answers"][0]["answer"]["extractive_spans"] = [span]
    return data_folder(tmp_path_factory.mktemp("replies") / "data", {DEV: papers})


@pytest.fixture(scope="module")
def frame(data):
    """Right answers, but for one that is missing, and in reverse order."""
    docs = load_task("qaspercut", data=data).eval_docs.to_list()[::-1]
    rows = [{"id": doc["id"], "prediction": doc["answers"][0]} for doc in docs]
    return pandas.DataFrame([rows[0] | {"prediction": None}, *rows[1:]])


def dump(path, value):
    path.write_text(json.dumps(value).replace("NaN", "null").replace('"1871"', "1871"))


FORMS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "excel": lambda frame, path: frame.rename(columns=str.title).to_csv(
        path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "sep line": lambda frame, path: path.write_text("sep=;\n" + frame.to_csv(sep=";"), "utf-8"),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "pandas": lambda frame, path: frame.to_json(path),
    "pandas by id": lambda frame, path: frame.set_index("id").to_json(path),
    "index": lambda frame, path: frame.to_json(path, orient="index"),
    "index by id": lambda frame, path: frame.set_index("id").to_json(path, orient="index"),
    "split": lambda frame, path: frame.to_json(path, orient="split"),
    "split by id": lambda frame, path: frame.set_index("id").to_json(path, orient="split"),
    "split series": lambda frame, path: frame.set_index("id").prediction.to_json(
        path, orient="split"
    ),
    "quoted tsv": lambda frame, path: frame.to_csv(path, sep="\t", quoting=csv.QUOTE_ALL),
    "table": lambda frame, path: frame.to_json(path, orient="table"),
    "idx": lambda frame, path: frame.reset_index(names="idx").to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "zip": lambda frame, path: frame.to_csv(path, compression="zip"),
    "squad": lambda frame, path: dump(path, dict(frame.to_numpy())),
    "evaluate": lambda frame, path: dump(
        path, frame.rename(columns={"prediction": "prediction_text"}).to_dict("records")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form(tmp_path, data, frame, form):
    FORMS[form](frame, tmp_path / "replies")
    result = seekqa.score(tmp_path / "replies", "qaspercut", data)
    assert (result["n"], result["scores"]["em"], result["scores"]["empty"]) == (10, 0.9, 0.1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,reply\nx,one, two\n", "must be in quotes"),
        ("id,reply,reply\nx,a,b\n", "two columns are named 'reply'"),
        ("id,reply,prediction\nx,a,b\n", "either of reply and prediction"),
        ("id,output\nx,a\n", "not a known format.*'output'"),
        ("id,reply\n,a\n", "'id' is empty"),
        ('{"0": {"example_id": "x", "prediction": "a"}}', "looks like an id"),
    ],
)
def test_an_ambiguous_file_is_not_guessed_at(tmp_path, text, expected):
    (tmp_path / "replies").write_text(text)
    with pytest.raises(seekqa.SeekqaError, match=expected):
        seekqa.score(tmp_path / "replies", "quac", "sample")


@pytest.mark.parametrize(
    ("ran", "scored"),
    [("qaspercut_uncut", "qaspercut"), ("qaspercut_chat", "qaspercut"), ("quac_helm", "quac"),
     ("quac_instructed", "quac_all_turns"), ("quac_all_turns", "quac_instructed"),
     ("quac_own_history", "quac_all_turns"), ("quac_all_turns", "quac_own_history")],
)  # fmt: skip
def test_samples_scored_as_another_task_are_labelled(tmp_path, capsys, ran, scored):
    path = samples_file(save_run(tmp_path, ran, Scripted(lambda doc: "x")), ran)
    assert main(["score", str(path), "--task", scored, "--data", "sample"]) == 0
    assert f"not a {scored} score" in capsys.readouterr().out


def test_half_a_surrogate_pair_in_a_reply(tmp_path):
    model = Scripted(lambda doc: doc["answers"][0] + " \ud83d")
    run = save_run(tmp_path / "run", "quac,quac_own_history", model)
    assert main(["diff", str(run), "--html", str(tmp_path / "page.html")]) == 0
    rows = [{"id": doc["id"], "reply": model.reply(doc)} for doc in load_task("quac").eval_docs]
    result = seekqa.score(write_lines(tmp_path / "replies", rows), "quac", "sample")
    assert 0 < result["scores"]["f1"] == scores(evaluate("quac", model), "quac")["f1"] < 1


@pytest.mark.parametrize(
    "command",
    ["score ~nobody_here/x --task quac", "diff ~nobody_here/x", "table ~nobody_here/x",
     "report x --html ~nobody_here/x"],
)  # fmt: skip
def test_a_home_folder_that_does_not_exist(capsys, command):
    assert main(command.split()) == 1
    assert "no such home folder" in capsys.readouterr().err


def test_a_full_disk(tmp_path):
    save_run(tmp_path, "quac")
    for command in ("table . >/dev/full", "report . --html /dev/full"):
        script = f"import os, sys; os.system(f'{{sys.executable}} -m seekqa {command}')"
        error = run_command("python", "-c", script, cwd=tmp_path).stderr
        assert "No space left on device" in error and error.count("\n") == 1


@pytest.mark.parametrize(
    ("ran", "is_other"), [("qaspercut", 0), ("qaspercut_uncut", 1), ("qaspercut_chat", 1)]
)
def test_a_renamed_samples_file_is_told_by_its_docs_and_prompts(tmp_path, ran, is_other):
    path = samples_file(save_run(tmp_path, ran), ran).rename(tmp_path / "mine.jsonl")
    assert len(seekqa.score(path, "qaspercut", "sample")["warnings"]) == is_other


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hello', "plain", 'so long"'],
        ['"Hey Jude" in 1968', "a", "b"],
        ['"CANNOTANSWER"', "a", '"'],
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_plainly_joined_tsv_keeps_its_quotation_marks(tmp_path, texts, line_end):
    lines = ["id\treply", *(f"q{number}\t{text}" for number, text in enumerate(texts))]
    (tmp_path / "replies").write_text(line_end.join(lines), newline="")
    assert [row.reply.text for row in read_replies(tmp_path / "replies", None, "x")] == texts


@pytest.mark.parametrize(("delimiter", "last"), [(",", "x"), ("\t", '"two\nlines"')])
def test_a_quotation_mark_that_takes_in_other_rows_is_refused(tmp_path, delimiter, last):
    ids = load_task("quac").eval_docs["id"]
    rows = [("id", "reply"), *zip(ids, ["a", '"Hello', 'so long"', last], strict=True)]
    (tmp_path / "replies").write_text("\n".join(map(delimiter.join, rows)))
    with pytest.raises(seekqa.SeekqaError, match=f"line 3 .* takes in the row of '{ids[2]}'"):
        seekqa.score(tmp_path / "replies", "quac", "sample")


@pytest.mark.parametrize("form", ["csv", "excel", "pandas", "split by id"])
def test_another_column_is_named_with_reply_key(tmp_path, data, frame, capsys, form):
    FORMS[form](frame.rename(columns={"prediction": "Predicted"}).assign(notes="x"), tmp_path / "r")
    arguments = ["score", str(tmp_path / "r"), "--task", "qaspercut", "--data", str(data), "--json"]
    assert main(arguments) == 1
    error = capsys.readouterr().err.lower()
    assert "'predicted', 'notes'" in error and "--reply_key" in error
    for flag in ("--reply_key", "--reply-key"):
        assert main([*arguments, flag, "Predicted"]) == 0
        assert json.loads(capsys.readouterr().out)["scores"]["em"] == 0.9


@pytest.mark.parametrize("name", ["replies.jsonl", "results_2026-01-01T00-00.json", "samples"])
@pytest.mark.parametrize("gigabytes", [3, 5])
def test_a_huge_file_is_refused_before_it_is_read(tmp_path, name, gigabytes):
    path = (
        samples_file(save_run(tmp_path, "quac"), "quac") if name == "samples" else tmp_path / name
    )
    with path.open("wb") as file:
        file.truncate(gigabytes << 30)
    with pytest.raises(seekqa.SeekqaError, match=r"over the limit of \d+ [GM]iB"):
        seekqa.score(path, "quac", "sample") if "replies" in name else seekqa.questions(tmp_path)


def test_a_csv_that_was_cut_off_before_its_last_reply_is_an_error(tmp_path):
    (tmp_path / "replies").write_text("id,reply\nq0,granite\nq1")
    with pytest.raises(seekqa.SeekqaError, match=r"line 3 has 1 cells.*cut off"):
        read_replies(tmp_path / "replies", None, "x")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_spreadsheets_encodings_and_delimiters(tmp_path, encoding, delimiter):
    text = f"id{delimiter}reply\r\nq0{delimiter}caf\u00e9\r\n"
    (tmp_path / "replies").write_bytes(text.encode(encoding))
    [row] = read_replies(tmp_path / "replies", None, "x")
    assert (row.id, row.reply.text) == ("q0", "caf\u00e9")
