"""The YAMLs, and what each version of them promises."""

import hashlib
import json

import pytest
from lm_eval.tasks import TaskManager

from seekqa import tasks_path
from seekqa.catalog import TASKS
from support.running import ROOT, Scripted, evaluate, manager, mixed, prompts, scores

FROZEN = json.loads((ROOT / "tests" / "frozen" / "versions.json").read_bytes())
FAMILIES = "qaspercut_family,quac_family"


def fingerprint(task):
    """Prompts and scores on the sample: whole, and with shots and trimming in a small window."""
    shown = []
    small = {"tokenizer": "distilbert/distilgpt2", "window": 130 if "qasper" in task else 260}
    for settings, shots in ((small, 2), ({}, None)):
        results = evaluate(task, Scripted(mixed), settings, num_fewshot=shots)
        shown += [[row["doc"]["id"], row["arguments"]] for row in results["samples"][task]]
    figures = {k: round(v, 10) for k, v in scores(results, task).items() if v != "N/A"}
    digest = hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()
    return str(results["versions"][task]), {"prompts": digest, "scores": figures}


@pytest.mark.parametrize("task", TASKS)
def test_prompts_and_scores_belong_to_the_version(task):
    version, found = fingerprint(task)
    assert found == FROZEN[task].get(version), (
        f"Raise the version of {task}, and add under it in versions.json: {json.dumps(found)}"
    )


def test_no_builtin_name_is_shadowed():
    own = TaskManager(include_path=tasks_path(), include_defaults=False).all_tasks
    assert set(own) == {*TASKS, *FAMILIES.split(","), "qasper_builtin"}
    assert not set(own) & set(TaskManager().all_tasks)


def test_the_catalog_describes_the_yamls():
    for name, info in TASKS.items():
        config = manager().load([f"{info.family}_family"])["tasks"][name].config
        assert config.process_results is info.scorer
        assert config.metric_list[0]["metric"] == info.headline


def test_right_replies_score_1_wrong_ones_0_and_nothing_is_averaged():
    right, wrong = evaluate(FAMILIES), evaluate(FAMILIES, Scripted(lambda doc: " zebra"))
    assert set(right["results"]) == set(TASKS)
    assert "groups" not in right
    for task in TASKS:
        metric = "helm_f1" if task == "quac_helm" else "f1"
        assert (scores(right, task)[metric], scores(wrong, task)[metric]) == (1, 0)


def test_qasper_tasks_say_that_they_are_not_lm_evals():
    results = evaluate("qaspercut_family")
    for task, row in results["results"].items():
        assert row["alias"] == f"{task} (not lm-eval's qasper protocol) [sample data]"
        assert "different protocol" in results["configs"][task]["metadata"]["protocol"]


@pytest.mark.parametrize(
    ("task", "doc"), [("qaspercut", "sample-recipes-q4"), ("quac", "sample-moth_q#2")]
)
def test_each_readme_shows_a_real_prompt(task, doc):
    prompt = prompts(evaluate(task), task)[doc]
    assert f"```text\n{prompt}\n```" in (tasks_path() / task / "README.md").read_text("utf-8")


def test_the_builtin_readme_shows_a_real_prompt():
    prompt = evaluate("qasper_builtin")["samples"]["qasper_bool"][-1]["arguments"][0][0]
    readme = tasks_path() / "qasper_builtin" / "README.md"
    assert f"```text\n{prompt}\n```" in readme.read_text("utf-8")


def test_template_syntax_in_a_paper_stays_text():
    prompt = prompts(evaluate("qaspercut"), "qaspercut")["sample-tides-q0"]
    assert prompt.startswith("A template such as {question} or {{ height }} is")
    assert prompt.endswith("\n\nAnswer these questions:\nQ: Which languages are covered??\nA:")


@pytest.mark.parametrize("chat", [False, True])
def test_the_chat_twin_asks_for_a_template(logged, chat):
    evaluate("qaspercut,qaspercut_chat", apply_chat_template=chat)
    assert len(logged.having("no chat template")) == (not chat)
