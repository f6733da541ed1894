"""A user's own system, given to `seekqa.evaluate` as a function."""

import asyncio
import itertools
import traceback

import numpy
import pytest

import seekqa
from support.running import (
    DISTILGPT2,
    TASKS,
    Scripted,
    evaluate,
    load_task,
    mixed,
    samples_file,
    scores,
)


@pytest.fixture
def run(tmp_path):
    def run_function(function, tasks="quac_all_turns", **options):
        return seekqa.evaluate(
            function, tasks=tasks, data="sample", output_path=tmp_path / "out", **options
        )

    return run_function


class System:
    """Answers with its version and the question. It fails from its `fails_at`th call on."""

    def __init__(self, version="one", fails_at=None):
        self.version, self.fails_at, self.asked = version, fails_at, []

    def __call__(self, question):
        if len(self.asked) == self.fails_at:
            raise KeyError("my own bug")
        self.asked.append(question)
        return f"{self.version} {question['id']}"


@pytest.mark.parametrize("task", TASKS)
def test_it_scores_as_a_model_with_the_same_replies(run, task):
    docs = {doc["id"]: doc for doc in load_task(task).eval_docs}

    def reply(doc):
        return mixed(docs[doc["id"]]).strip().partition("\n")[0]

    figures = run(reply, task)[task]
    expected = scores(evaluate(task, Scripted(reply)), task)
    assert {name: figures[name] for name in expected} == expected


@pytest.mark.parametrize(
    "task, settings",
    [
        ("qasper_full", {"context": "bm25", "top_passages": 2}),
        ("qasper_full", {"tokenizer": DISTILGPT2, "window": 300}),
        ("quac_all_turns", {"history_turns": 1}),
        ("qasper_evidence", {}),
    ],
)
def test_it_is_given_each_exported_row_once(run, task, settings):
    run(system := System(), task, **settings)
    rows = seekqa.export(task, "sample", **settings)
    assert sorted(system.asked, key=str) == sorted(rows, key=str)


def test_own_history_holds_its_own_answers_whatever_it_does_to_a_row(run):
    seen = []

    def answer(question):
        seen.append([pair["answer"] for pair in question["history"]])
        for pair in question["history"]:
            pair["answer"] = "spoiled"
        return f"turn {len(question['history'])}"

    run(answer, "quac_own_history")
    assert max(map(len, seen)) > 2
    assert all(answers == [f"turn {turn}" for turn in range(len(answers))] for answers in seen)


def test_an_exception_names_the_question_and_keeps_the_traceback(run, tmp_path):
    with pytest.raises(seekqa.SeekqaError, match=r"on question 'sample-.*resume=True") as caught:
        run(System(fails_at=8))
    assert 'raise KeyError("my own bug")' in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.rglob("results*"))


@pytest.mark.parametrize("use_cache", [False, True])
@pytest.mark.parametrize(
    "version, options, is_resumed",
    [
        ("one", {"resume": True}, True),
        ("one", {}, False),
        ("two", {}, False),
        ("two", {"resume": True}, False),
        ("one", {"resume": True, "user_threshold": 0.2}, False),
    ],
)
def test_kept_replies_serve_only_a_system_that_is_said_and_seen_to_be_the_same(
    run, tmp_path, use_cache, version, options, is_resumed
):
    cache = {"use_cache": str(tmp_path / "cache")} if use_cache else {}
    with pytest.raises(seekqa.SeekqaError):
        run(System(fails_at=16), **cache)
    run(system := System(version), **options, **cache)
    rows = seekqa.questions(tmp_path / "out")
    assert list(rows.reply) == [f"{version} {id}" for id in rows.id]
    assert (len({row["id"] for row in system.asked}) < len(rows)) == is_resumed


def test_a_system_that_samples_can_be_resumed(run, tmp_path):
    calls = itertools.count()

    def answer(question):
        if (number := next(calls)) == 16:
            raise ConnectionError
        return str(number)

    with pytest.raises(seekqa.SeekqaError):
        run(answer)
    run(answer, resume=True)
    assert min(seekqa.questions(tmp_path / "out").reply.astype(int)) < 16


@pytest.mark.parametrize("is_in_a_notebook", [False, True])
def test_an_async_function_is_asked_several_at_a_time(run, tmp_path, is_in_a_notebook):
    busy, most, loops = set(), [], set()

    async def answer(question):
        busy.add(question["id"])
        most.append(len(busy))
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0.02)
        busy.remove(question["id"])
        return question["id"]

    async def cell():
        run(lambda question: answer(question), "quac_all_turns,quac_own_history", concurrency=4)

    if is_in_a_notebook:
        asyncio.run(cell())
    else:
        run(answer, "quac_all_turns,quac_own_history", concurrency=4)
    rows = seekqa.questions(tmp_path / "out")
    assert (max(most), len(loops), list(rows.reply)) == (4, 1, list(rows.id))


def test_an_async_exception_stops_the_run(run):
    async def answer(question):
        raise KeyError("my own bug")

    with pytest.raises(seekqa.SeekqaError, match=r"question 'sample-.*my own bug"):
        run(answer)


def test_its_own_fields_come_back(run, tmp_path):
    run(
        lambda _: {"reply": "x", "confidence": numpy.float32(0.5), "model": "small", "hops": (1, 2)}
    )
    row = seekqa.questions(tmp_path / "out").iloc[0]
    assert (row.confidence, row.hops, row.user_model) == (0.5, [1, 2], "small")


def test_odd_values_do_not_cost_the_run(run, tmp_path):
    run(lambda _: {"reply": "half \ud83d", "note": "half \ud83d", "margin": float("nan")})
    row = seekqa.questions(tmp_path / "out").iloc[0]
    assert row.reply == row.note == "half \ufffd" and numpy.isnan(row.margin)


def test_its_samples_score_again_as_they_did(run, tmp_path):
    figures = run(lambda row: {"reply": "the", "context": row["passages"][:2]}, "qasper_full")
    result = seekqa.score(samples_file(tmp_path / "out", "qasper_full"), "qasper_full", "sample")
    for metric in ("evidence_f1", "evidence_recall"):
        assert 0 < result["scores"][metric] == figures["qasper_full"][metric]


@pytest.mark.parametrize(
    "returned, words",
    [
        (None, "has no reply"),
        ({"answer": "x"}, "has no reply"),
        ({"reply": None}, "'reply' must be text"),
        ({"reply": "x", "context": [3, 4]}, "must hold texts"),
        ({"reply": "x", "predicted_evidence": "text"}, "list of paragraphs"),
        ({"reply": "x", "index": object()}, "cannot be saved"),
    ],
)
def test_a_wrong_return_value_stops_at_the_first_question(run, returned, words):
    asked = []
    with pytest.raises(seekqa.SeekqaError, match=words):
        run(lambda question: asked.append(question) or returned, "qasper_full")
    assert len(asked) == 1


def test_an_unknown_keyword_is_refused_with_the_way_to_keep_it(run):
    with pytest.raises(seekqa.SeekqaError, match="call it user_threshold"):
        run(System(), threshold=3)


def test_lm_evals_own_tasks_are_refused(run):
    with pytest.raises(seekqa.SeekqaError, match="needs a language model"):
        run(System(), "qasper_builtin")
