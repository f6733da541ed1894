import hashlib
import json

import pytest

import seekqa
from seekqa.metrics.statistics import clustered_stderr
from support.records import SAMPLE_FOLDER, VAL, data_folder
from support.running import DISTILGPT2, Scripted, evaluate, fields, mixed, scores, signature

MODEL = {"pretrained": DISTILGPT2}


def test_the_signature_is_logged_and_stored(logged):
    data = hashlib.sha256((SAMPLE_FOLDER / VAL).read_bytes()).hexdigest()[:12]
    expected = (
        f"quac|version:1|data:{data}|train:none|origin:sample|docs:4/4|stop_seed:0|shots:0"
        "|shot_seed:none|window:1024|trim:end|chat:no|system:none|max_gen_toks:100"
        "|gen_overrides:none|definition:c002cc9b057b|split:validation|backend_cuts:unverified"
    )
    results = evaluate("quac", settings=MODEL)
    start, end = signature(results, "quac").split("|prompts:")
    assert start == expected and end[12:] == f"|seekqa:{seekqa.__version__}"
    assert results["configs"]["quac"]["metadata"]["seekqa_version"] == seekqa.__version__
    assert logged.having(expected)


@pytest.mark.parametrize(
    ("settings", "flags", "changed"),
    [
        ({"stop_seed": -1.0}, {}, {"stop_seed"}),
        ({"trim": "start"}, {}, {"trim"}),
        ({}, {"num_fewshot": 1}, {"shots", "shot_seed", "train"}),
        ({}, {"apply_chat_template": True}, {"chat"}),
        ({}, {"system_instruction": "Be\n|brief"}, {"system"}),
        ({}, {"gen_kwargs": "max_tokens=7"}, {"max_gen_toks"}),
        ({}, {"gen_kwargs": {"until": []}}, {"gen_overrides"}),
        (
            {},
            {"gen_kwargs": "do_sample=True,temperature=0.5"},
            {"gen_overrides", "sampling", "sampling_seed"},
        ),
        ({}, {"limit": 0.5}, {"docs"}),
        ({}, {"samples": {"quac": [3, 1]}}, {"docs"}),
    ],
)
def test_each_choice_changes_its_own_field(settings, flags, changed):
    plain = fields(evaluate("quac"), "quac")
    other = fields(evaluate("quac", settings=settings, **flags), "quac")
    assert {key for key in plain if plain[key] != other[key]} == changed


def test_unofficial_data_is_marked_in_log_table_and_file(tmp_path, logged):
    results = evaluate("quac", settings={"data": data_folder(tmp_path / "mine")})
    assert logged.having(f"{VAL} is unofficial data")
    assert results["results"]["quac"]["alias"] == "quac [unofficial data]"
    assert results["configs"]["quac"]["metadata"]["official"] is False


def test_no_credential_is_saved_or_logged(logged):
    secrets = {
        "model": "/closed/model",
        "api_key": "SECRET",
        "auth_token": "SECRET",
        "base_url": "http://me:SECRET@127.0.0.1/v1",
        "header": {"Authorization": "SECRET"},
    }
    results = evaluate("qaspercut,quac_helm,qasper_builtin", settings=secrets)
    assert "SECRET" not in json.dumps([results, logged.lines], default=str)


@pytest.mark.parametrize(
    ("task", "cluster"), [("qaspercut", "paper_id"), ("quac_all_turns", "dialogue_id")]
)
def test_the_stderr_column_is_clustered(task, cluster):
    results = evaluate(task, Scripted(mixed))
    pairs = [(row["doc"][cluster], row["f1"]) for row in results["samples"][task]]
    assert scores(results, task)["f1_stderr"] == clustered_stderr(pairs) > 0


def test_one_cluster_and_no_whole_dialogue_print_as_not_available():
    from lm_eval.utils import make_table

    results = evaluate("quac_all_turns", limit=3)
    figures = scores(results, "quac_all_turns")
    assert figures["f1_stderr"] == figures["heq_d"] == figures["heq_d_stderr"] == "N/A"
    assert "N/A" in make_table(results)


def test_a_dialogue_cut_short_by_limit_is_not_in_heq_d():
    model = Scripted(lambda doc: " wrong" if "band" in doc["id"] else doc["answers"][-1])
    assert scores(evaluate("quac_all_turns", model, limit=7), "quac_all_turns")["heq_d"] == 1
    assert scores(evaluate("quac_all_turns", model, limit=9), "quac_all_turns")["heq_d"] == 0.5
