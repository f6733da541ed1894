"""The ways in which people use the pack's YAMLs: by path, copied, included and in groups."""

import ast
import shutil

import pytest
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml

import seekqa
from support.running import (
    DISTILGPT2,
    FAMILIES,
    ROOT,
    TASKS,
    Scripted,
    evaluate,
    fields,
    manager,
    mixed,
    prompts,
    scores,
    write_variant,
)

PACK = seekqa.tasks_path()
QUAC_FAMILY = {name for name in TASKS if name.startswith("quac")}


def run_from(folder, tasks, **settings):
    found = TaskManager(
        include_path=folder,
        include_defaults=False,
        metadata={"data": "sample", "ignore_faults": True} | settings,
    )
    return simple_evaluate(Scripted(mixed), tasks=tasks, task_manager=found)


@pytest.mark.parametrize("name", TASKS)
def test_a_yaml_is_plain_and_loads_by_its_path(name):
    [path] = PACK.glob(f"*/{name}.yaml")
    assert f"\ntask: {name}\n" in path.read_text("utf-8")
    assert manager().load([str(path)])["tasks"][name].description.parent is None


@pytest.mark.parametrize("asked", ["quac", "quac_family"])
def test_an_include_without_a_name_overrides_the_task(tmp_path, asked):
    (tmp_path / "own.yaml").write_text(
        f"include: {PACK}/quac/quac.yaml\nmetadata: {{stop_seed: 7}}"
    )
    results = evaluate(asked, settings={"include_path": tmp_path})
    assert fields(results, "quac")["stop_seed"] == "7"
    assert results["results"]["quac"]["alias"] == "quac [sample data]"


def test_a_renamed_copy_with_its_hooks_is_a_variant(tmp_path):
    (tmp_path / "bootstrap.py").write_text("raise SystemExit('another project')")
    own = tmp_path / "own"
    own.mkdir()
    shutil.copy(PACK / "quac" / "hooks.py", own)
    text = (PACK / "quac" / "quac.yaml").read_text("utf-8")
    (own / "mine.yaml").write_text(text.replace("task: quac", "task: mine"))
    results = run_from(own, ["mine"])
    assert results["results"]["mine"]["alias"].startswith("mine (variant of quac)")
    assert fields(results, "mine") == fields(evaluate("quac"), "quac")
    assert set(evaluate("quac_family", settings={"include_path": own})["results"]) == QUAC_FAMILY


def test_a_variant_given_as_a_file_keeps_its_bases_settings(tmp_path):
    write_variant(tmp_path, "qaspercut", "metadata: {trim: start}")
    config = load_yaml(tmp_path / "mine.yaml")  # as --tasks FILE does
    signed = fields(run_from(tmp_path, [config], pretrained=DISTILGPT2, max_length=9000), "mine")
    assert (signed["window"], signed["trim"], signed["version"]) == ("8192", "start", "1")


def test_a_family_inside_a_users_group_takes_its_overrides(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "group: study\ntask: [qaspercut, {task: quac_family, metadata: {stop_seed: 3}}]\n"
        "num_fewshot: 1"
    )
    results = evaluate("study", settings={"include_path": tmp_path})
    assert set(results["samples"]) == QUAC_FAMILY | {"qaspercut"}
    assert [fields(results, "quac")[key] for key in ("stop_seed", "shots")] == ["3", "1"]
    about = results["configs"]["quac_own_history"]["metadata"]
    assert about["description"]["parent"] is None and about["own_history"]


def test_a_family_runs_as_a_tag_does(caplog):
    results = evaluate("quac_family,quac")
    assert set(results["results"]) == QUAC_FAMILY and "groups" not in results
    assert "Duplicate" not in caplog.text and "overrides existing" not in caplog.text


def test_a_copy_of_the_tasks_folder_and_its_variants(tmp_path):
    copy = shutil.copytree(PACK, tmp_path / "tasks")
    (copy / "mine.yaml").write_text(
        "include: qaspercut/qaspercut.yaml\ntask: mine\nmetadata: {version: 2}\ngen_prefix: It is"
    )
    old = run_from(copy, [*FAMILIES.split(","), *TASKS, "mine"], pretrained=DISTILGPT2)
    new = evaluate(",".join(TASKS), Scripted(mixed), {"pretrained": DISTILGPT2})
    for task in TASKS:
        assert (fields(old, task), prompts(old, task)) == (fields(new, task), prompts(new, task))
        assert scores(old, task) == scores(new, task)
        assert "variant" not in old["results"][task]["alias"]
    assert fields(old, "mine")["definition"] != fields(old, "qaspercut")["definition"]


def test_the_hooks_import_only_documented_names():
    documented = (ROOT / "docs" / "reference" / "python.md").read_text("utf-8")
    for path in PACK.glob("*/hooks.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module != "pathlib":
                assert node.module == "seekqa"
                assert {alias.name for alias in node.names} <= set(seekqa.__all__)
    for name in seekqa.__all__:
        assert getattr(seekqa, name) and f"`{name}" in documented
