"""The YAMLs, and what each version of them promises."""

import hashlib
import json
import runpy

import pytest
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml

from seekqa import tasks_path
from support.running import (
    FAMILIES,
    LAX,
    ROOT,
    TASKS,
    Scripted,
    evaluate,
    load_task,
    manager,
    mixed,
    prompts,
    saved_results,
    scores,
)

FROZEN = json.loads((ROOT / "tests" / "frozen" / "versions.json").read_bytes())
EVERYTHING = f"{FAMILIES},qasper_full,qasper_evidence"
SMALL_WINDOWS = {"qasper_full": 270, "qasper_evidence": 260, "quac_instructed": 300}


def fingerprint(task):
    """Prompts and scores on the sample: whole, and with shots and trimming in a small window."""
    shown = []
    counted = {"tokenizer": "distilbert/distilgpt2"}
    small = counted | LAX | {"window": SMALL_WINDOWS.get(task, 130 if "qasper" in task else 260)}
    for settings, shots in ((small, 2), (counted | {"max_length": 8192}, None)):
        results = evaluate(task, Scripted(mixed), settings, num_fewshot=shots)
        shown += [[row["doc"]["id"], row["arguments"]] for row in results["samples"][task]]
    figures = {k: round(v, 10) for k, v in scores(results, task).items() if v != "N/A"}
    digest = hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()
    return str(results["versions"][task]), {"prompts": digest, "scores": figures}


@pytest.mark.parametrize("task", TASKS)
def test_prompts_and_scores_belong_to_the_version(task):
    version, found = fingerprint(task)
    frozen = FROZEN.get(task, {}).get(version, {"prompts": None, "scores": {}})
    # A release may add a metric, but must keep every one that is frozen.
    kept = {name: found["scores"].get(name) for name in frozen["scores"]}
    assert found | {"scores": kept} == frozen, (
        f"Raise the version of {task}, and add under it in versions.json: {json.dumps(found)}"
    )


@pytest.mark.slow
def test_no_builtin_name_is_shadowed():
    own = TaskManager(include_path=tasks_path(), include_defaults=False).all_tasks
    assert set(own) == {*TASKS, *FAMILIES.split(","), "qasper_builtin"}
    assert not set(own) & set(TaskManager().all_tasks)


def test_each_task_is_itself_and_has_the_definition_that_saved_runs_have():
    saved = saved_results(ROOT / "tests" / "frozen" / "run_format_4")["configs"]
    for name in TASKS:
        about = load_task(name).description
        assert about.parent is None
        assert f"|definition:{about.definition}|" in saved[name]["metadata"]["signature"]


def test_tags_overlap_with_names_and_patterns_and_a_definition_runs_by_its_path():
    names = manager().match_tasks(["quac*"])
    assert set(manager().load(names)["tasks"]) == {name for name in TASKS if "quac" in name}
    config = load_yaml(tasks_path() / "quac" / "quac_helm.yaml")  # as --tasks FILE does
    assert manager().load([config])["tasks"]["quac_helm"].description.parent is None


@pytest.mark.parametrize(
    ("folder", "names"),
    [
        ("qaspercut", "qasper load_papers over_dataset SeekqaTask mean score_qasper"),
        ("qaspercut", "cut_at_evidence whole_paper abstract_only"),
        ("quac", "helm quac load_dialogues load_helm_dialogues over_dataset SeekqaTask mean"),
        ("quac", "heq_d heq_d_stderr score_helm score_quac score_quac_official"),
        ("quac", "one_turn_each every_turn helm_turns helm_shot_order"),
        ("qaspercut", "answer_visible"),
        ("qasper_authors", "load_captioned_papers load_papers over_dataset SeekqaTask"),
        ("qasper_authors", "qasper_evidence evidence_visible score_qasper_evidence"),
        ("qasper_authors", "qasper_full score_qasper_full span_visible"),
        ("qasper_authors", "every_question numbered_passages"),
        ("qasper_builtin", "BuiltinTask load_papers"),
    ],
)
def test_released_hooks_keep_their_names(folder, names):
    assert set(names.split()) <= runpy.run_path(str(tasks_path() / folder / "hooks.py")).keys()


def test_right_replies_score_1_wrong_ones_0_and_nothing_is_averaged():
    right, wrong = evaluate(EVERYTHING), evaluate(EVERYTHING, Scripted(lambda doc: " zebra 99"))
    assert set(right["results"]) == set(TASKS)
    assert "groups" not in right
    for task in TASKS:
        own = {"quac_helm": "helm_f1", "qasper_full": "answer_f1", "qasper_evidence": "evidence_f1"}
        metric = own.get(task, "f1")
        if task != "qasper_evidence":  # one of the sample's questions has a heading as evidence
            assert scores(right, task)[metric] == 1
        assert scores(right, task)[metric] > 0.9 > 0 == scores(wrong, task)[metric]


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


@pytest.mark.parametrize("task", ["qasper_full", "qasper_evidence"])
def test_the_authors_readme_shows_real_prompts(task):
    prompt = prompts(evaluate(task, settings={"split": "test"}), task)["sample-ferries-q0"]
    readme = tasks_path() / "qasper_authors" / "README.md"
    assert f"```text\n{prompt}\n```" in readme.read_text("utf-8")


def test_the_builtin_readme_shows_a_real_prompt():
    prompt = evaluate("qasper_builtin")["samples"]["qasper_bool"][-1]["arguments"][0][0]
    readme = tasks_path() / "qasper_builtin" / "README.md"
    assert f"```text\n{prompt}\n```" in readme.read_text("utf-8")


def test_template_syntax_in_a_paper_stays_text():
    prompt = prompts(evaluate("qaspercut"), "qaspercut")["sample-tides-q0"]
    assert prompt.startswith("A template such as {question} or {{ height }} is")
    assert prompt.endswith("\n\nAnswer these questions:\nQ: Which languages are covered??\nA:")
