"""Real data against values that OpenCompass, HELM and the data sets' own scorers computed."""

import hashlib
import json
from itertools import cycle
from statistics import fmean

import pytest
from transformers import AutoTokenizer

import seekqa
from seekqa.metrics.formulas import human_f1
from seekqa.metrics.statistics import mean
from seekqa.protocols.qasper_evidence import score_qasper_evidence
from seekqa.protocols.qasper_full import score_qasper_full
from seekqa.protocols.qaspercut import score_qasper
from seekqa.protocols.quac import score_quac, score_quac_official
from seekqa.protocols.quac_helm import score_helm
from support.records import REPLY_STYLES, load, styled
from support.running import SMOLLM2, Scripted, evaluate, load_task, read_lines, scores


@pytest.fixture
def expected(real_data):
    return lambda name: read_lines(real_data / "expected" / f"{name}.jsonl")


@pytest.fixture
def subset(real_data):
    return {"data": real_data / "subset"}


def hashed(row):
    return hashlib.sha256(row["arguments"][0][0].encode()).hexdigest()


def official_totals(real_data, scope, system):
    totals = json.loads((real_data / "expected" / "quac_official_scores.json").read_bytes())
    return {"official_f1" if k == "f1" else k: v for k, v in totals[scope][system].items()}


@pytest.mark.parametrize("task", ["qaspercut", "qaspercut_chat", "qaspercut_uncut"])
def test_opencompass_prompts(expected, subset, task):
    rows = evaluate(task, settings=subset)["samples"][task]
    for row, want in zip(rows, expected("qaspercut_prompts"), strict=True):
        doc = row["doc"]
        assert all(doc[key] == want[key] for key in ("id", "paper_id", "answers"))
        assert doc["cut_offset"] == (0 if task == "qaspercut_uncut" else want["offset"])
        assert hashed(row) == want[task]


@pytest.mark.parametrize(("shots", "key"), [(0, "zero_shot"), (None, "five_shot")])
def test_helm_prompts(expected, subset, shots, key):
    rows = evaluate("quac_helm", settings=subset, num_fewshot=shots)["samples"]["quac_helm"]
    assert [(row["doc"]["id"], row["doc"]["answers"], hashed(row)) for row in rows] == [
        (want["id"], want["answers"], want[key]) for want in expected("quac_helm_prompts")
    ]


def test_opencompass_scorer(expected):
    cases = expected("qaspercut_scorer_cases")
    ours = [score_qasper(case, [case["reply"]])["opencompass_acc"] for case in cases]
    assert cases and ours == [case["opencompass_acc"] for case in cases]


def test_quac_scorers(expected):
    cases = expected("quac_scorer_cases")
    assert cases
    for case in cases:
        doc, reply = case | {"dialogue_id": "d", "num_turns": 1}, [case["reply"]]
        official = score_quac_official(doc, reply)
        assert score_quac(doc, reply)["f1"] == official["f1"] == case["max_f1"]
        assert official["unfiltered_f1"] == pytest.approx(case["official_f1"], abs=1e-12)
        assert human_f1(case["answers"]) == pytest.approx(case["human_f1"], abs=1e-12)
        helm = score_helm(doc, reply)
        want = {name: case[name] for name in ("helm_f1", "helm_em", "helm_quasi_em")}
        assert helm == pytest.approx(want, abs=1e-12)


@pytest.mark.parametrize("scope", ["all", "first_5_dialogues"])
@pytest.mark.parametrize("system", ["quac_replies", "always_cannotanswer"])
def test_official_quac_totals(real_data, expected, subset, scope, system):
    replies = {row["id"]: row["reply"] for row in expected("quac_replies")}
    model = Scripted(lambda doc: replies[doc["id"]] if system == "quac_replies" else "CANNOTANSWER")
    dialogues, _ = load("quac", "validation", str(subset["data"]))
    limit = None if scope == "all" else sum(len(dialogue["turns"]) for dialogue in dialogues[:5])
    ours = scores(evaluate("quac_all_turns", model, subset, limit=limit), "quac_all_turns")
    want = official_totals(real_data, scope, system)
    assert {name: ours[name] for name in want} == pytest.approx(want, abs=1e-9)


def test_score_gives_the_official_totals(real_data, subset):
    result = seekqa.score(real_data / "expected" / "quac_replies.jsonl", "quac_all_turns", **subset)
    want = official_totals(real_data, "all", "quac_replies")
    assert {name: result["scores"][name] for name in want} == pytest.approx(want, abs=1e-9)
    assert result["missing"] == result["unknown"] == []


def test_real_hub_rows(real_data, subset):
    papers, _ = load("qasper", "validation", str(real_data / "layouts" / "qasper_hub_rows.jsonl"))
    official, _ = load("qasper", "validation", str(subset["data"]))
    assert papers and all(paper in official for paper in papers)

    path = real_data / "layouts" / "quac_hub_row.jsonl"
    ([dialogue], _), [row] = load("quac", "validation", str(path)), read_lines(path)
    assert [turn["references"] for turn in dialogue["turns"]] == row["answers"]["texts"]
    assert [turn["given_answer"] for turn in dialogue["turns"]] == row["orig_answers"]["texts"]


def test_qasper_scorers(expected, subset):
    answers, evidence = (
        {doc["id"]: doc for doc in load_task(task, **subset).eval_docs}
        for task in ("qasper_full", "qasper_evidence")
    )
    cases = expected("qasper_scorer_cases")
    assert cases
    for case in cases:
        ours = score_qasper_full(answers[case["id"]], [case["answer"]])
        kind = case["type"].replace("none", "unanswerable")
        assert ours["answer_f1"] == ours[f"answer_f1_{kind}"]
        assert ours["answer_f1"] == pytest.approx(case["answer_f1"], abs=1e-9)
        reply = ", ".join(map(str, case["numbers"])) or "None"
        ours = score_qasper_evidence(evidence[case["id"]], [reply])
        assert ours["evidence_f1_lenient"] == ours["evidence_f1"]
        assert ours["evidence_f1"] == pytest.approx(case["evidence_f1"], abs=1e-9)


def test_official_qasper_totals(real_data, subset):
    totals = json.loads((real_data / "expected" / "qasper_official_scores.json").read_bytes())
    path = real_data / "expected" / "qasper_predictions.jsonl"
    full, evidence = (
        seekqa.score(path, task, **subset) for task in ("qasper_full", "qasper_evidence")
    )
    for scope, key in (
        ("predicted_questions_only", "scores"),
        ("all_questions", "missing_as_zero"),
    ):
        want = totals[scope]
        assert full[key]["answer_f1"] == pytest.approx(want["Answer F1"], abs=1e-9)
        assert evidence[key]["evidence_f1"] == pytest.approx(want["Evidence F1"], abs=1e-9)
        for kind, total in want["Answer F1 by type"].items():
            name = f"answer_f1_{kind.replace('none', 'unanswerable')}"
            assert full["scores"][name] == pytest.approx(total, abs=1e-9)
    assert len(full["missing"]) == totals["all_questions"]["Missing predictions"]


def test_lenient_scores_recover_a_real_systems_replies_in_every_style(expected, subset):
    replies = {row["id"]: row["reply"] for row in expected("quac_replies")}
    docs = load_task("quac_all_turns", **subset).eval_docs.to_list()

    def totals(style, abstention):
        worded = (replies[doc["id"]] for doc in docs)
        worded = (
            abstention if reply == "CANNOTANSWER" else styled(style, reply) for reply in worded
        )
        rows = [score_quac_official(doc, [reply]) for doc, reply in zip(docs, worded, strict=True)]
        return [mean(row[name] for row in rows) for name in ("official_f1", "official_f1_lenient")]

    terse, lenient = totals("{}", "CANNOTANSWER")
    assert terse > 0.5 and abs(lenient - terse) < 0.005
    for style, abstention in zip(REPLY_STYLES["answers"], cycle(REPLY_STYLES["abstentions"])):
        assert totals(style, abstention)[1] == pytest.approx(terse, abs=0.01)


@pytest.mark.parametrize("context", ["title", "abstract", "evidence", "bm25", "bm25_first_3"])
def test_contexts(tmp_path, expected, subset, context):
    settings = subset | {"context": context, "tokenizer": SMOLLM2, "max_length": 100_000}
    if context == "bm25_first_3":
        settings |= {"context": "bm25", "top_passages": 3}
    rows = evaluate("qasper_full", settings=settings)["samples"]["qasper_full"]
    recalls = [row[context] for row in expected("qasper_evidence_recall")]
    for row, want, recall in zip(rows, expected("qasper_contexts"), recalls, strict=True):
        found = {name: row[name] for name in ("evidence_recall", "context_tokens")}
        found["sha256"] = hashlib.sha256(row["doc"]["context"].encode()).hexdigest()
        assert found == pytest.approx(want[context] | {"evidence_recall": recall})
    [score] = seekqa.recall(
        settings["context"], top_passages=settings.get("top_passages"), **subset
    ).score
    assert score == pytest.approx(fmean(value for value in recalls if value is not None))


@pytest.mark.parametrize("context", ["bm25", "paper"])
def test_recall_at_a_budget_is_that_of_the_exact_cut(subset, context):
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    frame = seekqa.recall(context, budget=[200, 700], tokenizer=SMOLLM2, **subset)
    for budget, score in zip([200, 700], frame.score, strict=True):
        settings = subset | {"context": context, "budget": budget, "tokenizer": SMOLLM2}
        results = evaluate("qasper_full", settings=settings)
        assert score == pytest.approx(scores(results, "qasper_full")["evidence_recall"])
        for row in results["samples"]["qasper_full"]:
            assert budget - 2 <= len(tokenizer.encode(row["doc"]["context"])) <= budget


def test_a_real_batch_and_its_output(real_data, subset):
    sent, path = (
        real_data / "layouts" / f"openai_batch_{kind}.jsonl" for kind in ("input", "output")
    )
    *answered, failed = read_lines(sent)
    ours = seekqa.export("qasper_full", **subset, openai_batch=SMOLLM2, context="abstract")
    assert all(request in ours for request in answered)
    result = seekqa.score(path, "qasper_full", **subset)
    assert (result["n"], result["scores"]["empty"]) == (4, 0.25) and failed[
        "custom_id"
    ] not in result["missing"]
    assert result["warnings"][0].startswith("1 of 4 requests failed")
