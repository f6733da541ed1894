"""Runs that earlier releases saved."""

import json
import shutil
from functools import partial

import pytest

import seekqa
from seekqa.cli import main
from seekqa.records.setting import UNKNOWN
from seekqa.saved.reading import read_runs
from support.running import (
    DISTILGPT2,
    EVERYTHING,
    ROOT,
    Scripted,
    evaluate,
    load_task,
    mixed,
    read_lines,
    samples_file,
    saved_results,
    scores,
    write_lines,
)

FROZEN = sorted((ROOT / "tests" / "frozen").glob("run_format_*"))
FORMAT_1 = FROZEN[0]
RAISED_SINCE = {("run_format_2", "qasper_evidence")}


@pytest.mark.parametrize("run", FROZEN, ids=lambda run: run.name)
def test_every_command_opens_it_with_the_figures_that_it_holds(tmp_path, run):
    results = saved_results(run)
    for command in ("diff", "report"):
        assert main([command, str(run), "--html", str(tmp_path / "page.html")]) == 0
    comparisons = seekqa.diff(run, run).comparisons
    assert {pair.a for pair in comparisons} == results["configs"].keys()
    for pair in comparisons:
        if not pair.a.endswith(("_bool", "_freeform")):
            assert pair.score_a == pytest.approx(scores(results, pair.a)[pair.metric])
    table = seekqa.table(run)
    assert sorted(table["task"]) == sorted(results["configs"])
    for cell in table.itertuples():
        assert cell.score == scores(results, cell.task)[cell.metric]
        assert cell.signature == results["configs"][cell.task]["metadata"]["signature"]


@pytest.fixture(scope="module")
def new():
    settings = {"pretrained": DISTILGPT2, "window": 400}
    return evaluate(EVERYTHING, Scripted(mixed), settings, num_fewshot=0)


@pytest.mark.parametrize("run", FROZEN, ids=lambda run: run.name)
def test_an_old_and_a_new_run_of_a_task_are_one_protocol(run, new):
    comparisons = seekqa.diff(run, new).comparisons
    assert len(comparisons) == len(saved_results(run)["configs"])
    for pair in comparisons:
        raised = {"version", "definition"} if (run.name, pair.a) in RAISED_SINCE else set()
        assert (pair.differences.keys(), pair.delta) == (raised, 0)
    todays = read_runs(new)
    for name, old in read_runs(run).items():
        now = todays[name].description
        assert (old.description.parent, old.description.shows) == (None, now.shows)
        assert old.description.label == now.label


def edited(folder, change, source=FORMAT_1):
    run = shutil.copytree(source, folder / "run")
    [path] = run.glob("results_*")
    results = json.loads(path.read_bytes())
    change(results)
    path.write_text(json.dumps(results))
    return run


def test_a_format_1_task_that_was_changed_is_a_variant(tmp_path):
    run = edited(tmp_path, lambda results: results["configs"]["quac"].update(gen_prefix="It is"))
    assert read_runs(run)["quac"].description.parent == "quac"
    assert list(seekqa.diff(run, FORMAT_1, "quac").comparisons[0].differences) == ["definition"]


def test_format_1_flags_are_not_taken_for_a_change_of_definition(tmp_path):
    def with_flags(results):
        results["config"].update(gen_kwargs={"until": [], "max_tokens": 9, "top_p": 0.5})
        results["config"].update(model_args={"think_end_token": "</think>"})
        results["configs"]["quac"]["generation_kwargs"].update(until=[], max_gen_toks=9, top_p=0.5)

    [found] = seekqa.diff(edited(tmp_path, with_flags), FORMAT_1, "quac").comparisons
    assert list(found.differences) == ["think_end_token"]


@pytest.mark.parametrize(
    ("backend", "do_sample", "draws"),
    [("local-completions", False, 2), ("vllm", False, 1), ("vllm", True, 2)],
)
def test_an_older_runs_sampling_is_read_from_its_arguments(tmp_path, backend, do_sample, draws):
    def sampled(seed, results):
        results["config"].update(model=backend, model_args={"seed": seed})
        results["configs"]["quac"]["generation_kwargs"].update(temperature=0.6, do_sample=do_sample)

    for seed in (1, 2):
        edited(tmp_path / str(seed), partial(sampled, seed), FROZEN[1])
    assert list(seekqa.table(tmp_path, tasks="quac")["runs"]) == [draws]


@pytest.mark.parametrize("source", FROZEN[:2], ids=lambda run: run.name)
def test_an_older_runs_replies_get_todays_lenient_rule_and_findings(tmp_path, source):
    run = edited(
        tmp_path, lambda results: results["config"].update(model="local-completions"), source
    )
    rows = read_lines(samples_file(run, "qaspercut"))
    for row, reply in zip(rows, ["<answer>{}</answer>", "<think>So", ""], strict=True):
        row |= {
            "filtered_resps": [reply.format(row["doc"]["answers"][0])],
            "f1": 0,
            "f1_lenient": 0,
        }
    write_lines(samples_file(run, "qaspercut"), rows)
    assert list(seekqa.table(run, tasks="qaspercut", metric="f1_lenient")["score"]) == [1 / 3]
    findings = read_runs(run)["qaspercut"].findings
    assert [(finding.kind, finding.count) for finding in findings] == [
        ("failed", 1),
        ("cut_off", 1),
        ("format", 1),
    ]


def test_unscored_evidence_of_version_1_is_scored_and_signed_as_version_2(tmp_path):
    def unscored(results):
        results["results"]["qasper_evidence"] = {"bypass,none": 999}

    setup = read_runs(edited(tmp_path, unscored, FROZEN[1]))["qasper_evidence"].setup
    assert (setup.version, setup.definition) == (
        "2",
        load_task("qasper_evidence").description.definition,
    )


def test_what_format_3_left_unsigned_is_unknown_or_filled_in(tmp_path):
    def change(results):
        full, quac = (results["configs"][task]["metadata"] for task in ("qasper_full", "quac"))
        full["signature"] += "|budget:24|made_by:outside"
        quac["signature"] += "|forced:top_p=0.5|sampling:yes|sampling_seed:1"
        results["config"]["model_sha"] = ""

    runs = read_runs(edited(tmp_path, change, FROZEN[2]))
    setup = runs["qasper_full"].setup
    assert setup.budget == 24 and {setup.context, setup.shots, setup.budget_tokenizer} == {UNKNOWN}
    assert runs["quac"].setup.forced == "top_k=50,top_p=0.5"
