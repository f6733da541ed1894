"""Rankings and batch files, as the field's tools and services write them."""

import json
import re

import pytest

import seekqa
from seekqa import SeekqaError
from support.running import write_lines

ROWS = seekqa.export("qasper_full", "sample")
# Neither the order of the ids nor its reverse.
RANKED = {row["id"]: [*row["passage_ids"][1:], row["passage_ids"][0]] for row in ROWS}
HITS = [(key, docid, rank) for key, ids in RANKED.items() for rank, docid in enumerate(ids, 1)]


def lines(form, step=-1):
    """By default the worst passage comes first, so that the file's order gives nothing away."""
    return "".join(f"{form.format(q=q, d=d, r=r, s=100 - r)}\n" for q, d, r in HITS[::step])


def shown(tmp_path, text):
    (tmp_path / "run").write_text(text, "utf-8")
    rows = seekqa.export("qasper_full", "sample", context=tmp_path / "run")
    ids = (
        [row["passage_ids"][row["passages"].index(text)] for text in row["context"]] for row in rows
    )
    return dict(zip(RANKED, ids, strict=True))


TREC = lines("{q} Q0 {d} {r} {s} tag")
FORMS = {
    "ties": lines("{q} Q0 {d} {r} 1.0 tag"),
    "no ranks": lines("{q} Q0 {d} 0 {s} tag"),
    "comments and more fields": "# a run\n" + lines("{q} Q0 {d} {r} {s} tag 2026 x") + "# end\n",
    "ColBERT": lines("{q}\t{d}\t{r}", step=1),
    "ColBERT with scores": lines("{q}\t{d}\t{r}\t{s}.5"),
    "ColBERT through a spreadsheet": lines('"{q}"\t"{d}"\t"{r}.0"', step=1),
    "PyTerrier's CSV": ",qid,docno,rank,score\n" + lines("7,{q},{d},{r},{s}.5"),
    "PyTerrier's JSON Lines": lines('{{"qid": "{q}", "docno": "{d}", "rank": {r}, "score": {s}}}'),
    "a header and only ranks": "qid\tdocno\trank\n" + lines("{q}\t{d}\t{r}"),
    "a header and only scores": "qid\tdocno\tscore\n" + lines("{q}\t{d}\t{s}"),
    "BEIR": json.dumps(
        {q: {d: -ids.index(d) / 2 for d in sorted(ids)} for q, ids in RANKED.items()}
    ),
    "BEIR, with a line for each hit": lines('{{"{q}": {{"{d}": {s}}}}}'),
    "shards with marks": "".join(f"\ufeff{line}" for line in TREC.splitlines(keepends=True)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_ranking(tmp_path, form):
    assert shown(tmp_path, FORMS[form]) == RANKED


@pytest.mark.parametrize(
    "form", ["{q} Q0 {d} {r} {r}.5 tag", "{q} Q0 {d} {r}.0 {r}.5 tag", "{q}\t{d}\t{r}\t{r}.5"]
)
def test_distances_are_refused_with_both_readings(tmp_path, form):
    with pytest.raises(SeekqaError, match=r"ahead by its rank, but .* by its score"):
        shown(tmp_path, lines(form))


def test_questions_that_a_ranking_leaves_out_mark_its_recall(tmp_path):
    (tmp_path / "half.trec").write_text("".join(TREC.splitlines(keepends=True)[: len(HITS) // 2]))
    cautions = seekqa.recall("bm25", tmp_path / "half.trec", top_passages=2, data="sample").cautions
    assert ["are not in the ranking" in text for text in cautions] == [False, True]


def test_three_columns_whose_last_falls_are_refused(tmp_path):
    with pytest.raises(SeekqaError, match="may be a rank or a score"):
        shown(tmp_path, lines("{q}\t{d}\t{s}", step=1))


def test_a_pipelines_context_is_its_evidence():
    pipeline = [
        {"id": key, "reply": "In 3 ways", "context": ids[:2]} for key, ids in RANKED.items()
    ]
    authors = [{"question_id": key, "predicted_evidence": ids[:2]} for key, ids in RANKED.items()]
    ours, theirs = (seekqa.score(rows, "qasper_evidence", "sample") for rows in (pipeline, authors))
    assert ours["scores"] == theirs["scores"] and ours["scores"]["evidence_f1"] > 0


@pytest.mark.parametrize("second_line", ['{"q": {"p": 2}}', '{"r": 3}', "[1]"])
def test_nested_json_with_a_repeated_or_odd_line_is_refused(tmp_path, second_line):
    with pytest.raises(SeekqaError):
        shown(tmp_path, '{"q": {"p": 1}}\n' + second_line)


def test_questions_without_hits_and_unknown_ones_are_counted(tmp_path, logged):
    assert shown(tmp_path, TREC.replace(f"{ROWS[0]['id']} ", "other ")) == RANKED | {
        ROWS[0]["id"]: []
    }
    assert logged.having("no hit for 1 of the 13") and logged.having(
        "1 questions that the data lacks"
    )


@pytest.mark.parametrize("first", ["INFO loading, please wait", "```jsonl"])
def test_a_stray_first_line_is_named(tmp_path, first):
    with pytest.raises(SeekqaError, match="line 1 is not JSON"):
        shown(tmp_path, f'{first}\n{{"id": "a", "context": "b", "c": 1}}\n')


QUAC = seekqa.export("quac", "sample", openai_batch="gpt-4.1")
GOLD = [row["answers"][0] for row in seekqa.export("quac", "sample", targets=True)]


def scored(tmp_path, rows):
    return seekqa.score(write_lines(tmp_path / "out", rows), "quac", "sample")


def test_exported_ids_suit_every_api_and_both_forms_come_back(tmp_path):
    safe, own = (
        [row["custom_id"] for row in QUAC],
        [row["id"] for row in seekqa.export("quac", "sample")],
    )
    assert all(re.fullmatch(r"[\w-]{1,64}", key) for key in safe)
    rows = [{"id": key, "reply": gold} for key, gold in zip(safe[:2] + own[2:], GOLD, strict=True)]
    assert (scored(tmp_path, rows)["n"], scored(tmp_path, rows)["scores"]["f1"]) == (4, 1)


def test_commentary_is_not_the_answer(tmp_path):
    def message(phase, text):
        return {
            "type": "message",
            "phase": phase,
            "content": [{"type": "output_text", "text": text}],
        }

    output = [message("commentary", "I will look."), message("final_answer", GOLD[0])]
    response = {"status_code": 200, "body": {"status": "completed", "output": output}}
    assert (
        scored(tmp_path, [{"custom_id": QUAC[0]["custom_id"], "response": response}])["scores"][
            "f1"
        ]
        == 1
    )


@pytest.mark.parametrize("rest", [{}, {"response": {}}])
def test_a_failed_row_of_vertex_is_one_failed_question(tmp_path, rest):
    answer = {"candidates": [{"content": {"parts": [{"text": GOLD[0]}]}, "finishReason": "STOP"}]}
    rows = [{"key": QUAC[0]["custom_id"], "status": "", "response": answer}]
    rows.append({"key": QUAC[1]["custom_id"], "status": "Bad Request: no role", **rest})
    result = scored(tmp_path, rows)
    assert result["scores"]["f1"] == 0.5 and "Bad Request: no role" in result["warnings"][0]


@pytest.mark.parametrize(
    ("model", "takes_temperature"), [("o4-mini", 0), ("gpt-5", 0), ("Qwen2.5", 1)]
)
def test_a_batch_has_only_the_fields_that_its_model_takes(model, takes_temperature):
    [row] = seekqa.export("quac", "sample", openai_batch=model, limit=1)
    assert "stop" not in row["body"] and ("temperature" in row["body"]) == takes_temperature
