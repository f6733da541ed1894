"""Out of the pack with `export`, and back in with `score`."""

import json

import pandas
import pytest

import seekqa
from seekqa.cli import main
from seekqa.saved.reading import read_runs
from support.running import (
    DISTILGPT2,
    TASKS,
    Scripted,
    evaluate,
    gold,
    load_task,
    mixed,
    output_of,
    prompts,
    read_lines,
    save_run,
    scores,
    write_lines,
)

TASK = "qasper_full"


def replies(task=TASK, reply=mixed, **more):
    return [{"id": doc["id"], "reply": reply(doc), **more} for doc in load_task(task).eval_docs]


def saved(folder, rows, task=TASK, name="pipeline", **options):
    return seekqa.score(rows, task, "sample", model_name=name, output_path=folder, **options)


@pytest.mark.parametrize(
    ("task", "settings"),
    [(task, {}) for task in TASKS if task != "quac_own_history"]
    + [
        ("quac", {"stop_seed": 1}),
        (TASK, {"context": "bm25", "budget": 20, "tokenizer": DISTILGPT2}),
    ],
)
def test_an_exported_prompt_is_the_runs(task, settings):
    model, rows = Scripted(), seekqa.export(task, "sample", **settings)
    assert {row["id"]: row["prompt"] for row in rows} == prompts(
        evaluate(task, model, settings), task
    )
    assert {key: rows[0][key] for key in ("until", "max_gen_toks")}.items() <= model.requests[
        0
    ].args[1].items()


def test_a_row_has_its_source_and_no_answer():
    common = {"id", "cluster", "question", "prompt", "max_gen_toks", "until", "title"}
    paper = seekqa.export(TASK, "sample", split="test")[0]
    assert (
        paper.keys() == common | {"abstract", "passages", "passage_ids", "passage_sections"}
        and len(paper["passages"]) == 2
    )
    turn, doc = seekqa.export("quac", "sample")[0], load_task("quac").eval_docs[0]
    assert turn.keys() == common | {"background", "section_title", "passage", "history"}
    assert (turn["passage"], turn["history"], turn["cluster"]) == (
        doc["context"],
        doc["history"],
        doc["dialogue_id"],
    )


def test_the_command_writes_to_standard_output_or_a_file(tmp_path, capsys):
    command, path = ["export", "--task", "quac", "--data", "sample"], tmp_path / "questions.jsonl"
    assert main([*command, "--stop-seed=1"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert main([*command, "--metadata", "stop_seed=1", "--output-path", str(path)]) == 0
    assert (
        rows
        == read_lines(path)
        == seekqa.export("quac", "sample", 1)
        != seekqa.export("quac", "sample")
    )
    assert main([*command, "--output_path", str(path)]) == 1 and read_lines(path) == rows


@pytest.mark.parametrize(
    ("task", "settings", "expected"),
    [
        ("quac_own_history", {}, "the model's own earlier answers"),
        ("quac_family", {}, "is not one of the pack's"),
        ("quac", {"budget": 9}, "tokenizer=NAME"),
        ("quac", {"splt": "test"}, "splt is not a setting"),
    ],
)
def test_what_cannot_be_exported_says_why(task, settings, expected):
    with pytest.raises(seekqa.SeekqaError, match=expected):
        seekqa.export(task, "sample", **settings)


def test_a_batch_goes_out_and_comes_back_in_any_order_with_its_failures(tmp_path):
    requests, docs = seekqa.export("quac", "sample", openai_batch="m"), load_task("quac").eval_docs
    rows = [
        {
            "id": "batch_req",
            "custom_id": request["custom_id"],
            "response": {
                "status_code": 200,
                "body": {"choices": [{"message": {"content": gold(doc) + "\nQuestion: So?"}}]},
            },
            "error": None,
        }
        for request, doc in zip(requests, docs, strict=True)
    ]
    rows[0] |= {"response": None, "error": {"code": "batch_expired"}}
    result = saved(tmp_path / "out", write_lines(tmp_path / "batch", rows[::-1]), "quac")
    assert (result["n"], result["scores"]["f1"]) == (4, 0.75) and "requests failed" in result[
        "warnings"
    ][0]
    run = read_runs(tmp_path / "out")["quac"]
    assert [(finding.kind, finding.count) for finding in run.findings] == [("failed", 1)]
    assert [item.received.error for item in run.questions] == ["batch_expired", None, None, None]
    assert [item.reply for item in run.questions[1:]] == [gold(doc) for doc in docs][1:]


def test_rows_a_frame_and_a_file_score_alike(tmp_path):
    rows = replies(context=["a", "b"])
    frame = pandas.DataFrame(rows).assign(reply=lambda frame: frame.reply.replace("", pandas.NA))
    sources = (write_lines(tmp_path / "rows", rows), rows, frame, frame.set_index("id"))
    first, *others = (seekqa.score(source, TASK, "sample") for source in sources)
    assert others == [first] * 3 and first["scores"]["answer_f1"] > 0
    with pytest.raises(seekqa.SeekqaError, match="a list of rows or a DataFrame, not int"):
        seekqa.score(7, TASK, "sample")


@pytest.mark.parametrize("task", [TASK, "quac", "quac_helm", "quac_all_turns", "qasper_evidence"])
def test_a_saved_run_stands_beside_lm_evals_and_is_paired_with_it(tmp_path, task):
    settings = {"model_name": "inside", "tokenizer": DISTILGPT2}
    inside = save_run(tmp_path / "a", task, Scripted(mixed), settings, apply_chat_template=True)
    result = saved(tmp_path / "b", replies(task), task, "../my pipeline")
    assert result["saved"].startswith(str(tmp_path / "b"))
    frame = seekqa.table(tmp_path)
    assert list(frame.model) == ["../my pipeline", "inside"] and set(frame.setting) == {""}
    assert frame[["score", "low", "high", "n"]].nunique().max() == 1
    assert "made_by:outside" in frame.signature[0]
    [found] = seekqa.diff(inside, tmp_path / "b").comparisons
    assert (found.delta, found.differences) == (0, {"made_by": ("lm-eval", "outside")})
    assert any("prompt is not vouched for" in note for note in found.notes)
    assert (
        main(["report", str(inside), str(tmp_path / "b"), "--html", str(tmp_path / "page.html")])
        == 0
    )
    rows = seekqa.questions(tmp_path).groupby("model")[frame.metric[0]].mean()
    assert list(rows) == pytest.approx(list(frame.score))


def test_among_several_set_ups_it_joins_only_the_one_that_it_declares(tmp_path):
    for context in ("title", "paper", "bm25"):
        save_run(tmp_path, TASK, settings={"model_name": "m", "context": context})
    saved(tmp_path, replies(reply=gold), name="silent")
    for context in ("bm25", "paper"):
        saved(tmp_path, replies(), name=context, context=context)
    frame = seekqa.table(tmp_path).set_index("model")
    assert list(frame.setting[["silent", "bm25", "paper"]]) == [
        f"context {name}" for name in ("unknown", "bm25", "paper")
    ]
    assert frame["rank"]["silent"] == "" and frame["rank"]["paper"] in ("tied", "worse")


def test_a_part_shares_a_column_only_with_the_same_part(tmp_path):
    for name, limit in (("whole", None), ("five", 5)):
        save_run(tmp_path, TASK, settings={"model_name": name}, limit=limit)
    saved(tmp_path, replies()[:5], name="first")
    saved(tmp_path, replies()[1:6], name="other")
    setting = seekqa.table(tmp_path).set_index("model").setting
    assert setting["first"] == setting["five"] and setting.nunique() == 3


def test_rows_that_carry_their_context_have_evidence_recall(tmp_path):
    settings = {"context": "abstract", "tokenizer": DISTILGPT2}
    docs = load_task(TASK, context="evidence").eval_docs
    rows = [{"id": doc["id"], "reply": "x", "context": doc["context"].split("\n")} for doc in docs]
    result = saved(tmp_path, rows, tokenizer=DISTILGPT2)
    want = scores(evaluate(TASK, settings=settings | {"context": "evidence"}), TASK)
    for name in ("evidence_recall", "context_tokens"):
        assert (
            result["scores"][name] == want[name] == seekqa.table(tmp_path, metric=name).score[0] > 0
        )
    assert read_runs(tmp_path)[TASK].questions[0].context == docs[0]["context"]
    assert "evidence_recall" not in seekqa.score(replies(), TASK, "sample")["scores"]


def test_gen_kwargs_are_parsed_as_lm_eval_parses_them(capsys):
    flags = ["--task", "quac", "--data", "sample", "--gen_kwargs", 'stop=["a","b"],max_tokens=9']
    row = json.loads(output_of(capsys, "export", *flags, "--limit", 1))
    assert (row["until"], row["max_gen_toks"]) == (["a", "b"], 9)
