"""A user's YAML in a folder of their own, through the real lm-eval."""

import dataclasses
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lm_eval.config.task import TaskConfig

import seekqa
from seekqa import SeekqaError
from seekqa.data import sources
from support.records import long_data
from support.running import (
    DISTILGPT2,
    ROOT,
    Scripted,
    evaluate,
    fields,
    gold,
    load_task,
    manager,
    mixed,
    prompts,
    samples_file,
    save_run,
    saved_results,
    scores,
    write_variant,
)

PARENTS = pytest.mark.parametrize("parent", ["qaspercut", "quac"])
PROMPT = 'doc_to_text: "{{context}}\\n{{question}}"'
OWN_SCORER = """
from pathlib import Path
Path(__file__).with_name("imported").touch()
FACTOR = 1
def score(doc, replies):
    return {"f1": FACTOR * len(replies[0]) / 100}
"""
LAST_WORD = """
filter_list:
  - name: last
    filter: [{function: regex, regex_pattern: '(\\S+)$'}, {function: take_first}]
  - name: whole
    filter: [{function: take_first}]
"""


@PARENTS
@pytest.mark.parametrize(
    "change",
    [
        PROMPT,
        "generation_kwargs: {until: [STOP], max_gen_toks: 50, do_sample: false, temperature: 0}",
        "generation_kwargs: {until: [], max_gen_toks: 50, do_sample: true, temperature: 0.7}",
        "description: Be brief.",
        "gen_prefix: It is",
        "fewshot_delimiter: '---'",
        "repeats: 2",
        LAST_WORD,
        "metric_list: [{metric: f1, aggregation: median}]",
    ],
)
def test_a_change_gives_another_definition_and_its_own_name(tmp_path, parent, change):
    results = evaluate(f"{parent},mine", settings=write_variant(tmp_path, parent, change))
    assert fields(results, "mine")["definition"] != fields(results, parent)["definition"]
    assert results["results"]["mine"]["alias"].startswith(f"mine (variant of {parent}")
    assert results["configs"]["mine"]["metadata"]["protocol"].startswith(f"A variant of {parent}")


def test_a_changed_task_that_keeps_the_name_is_a_variant_too(tmp_path):
    settings = write_variant(tmp_path, "qaspercut", PROMPT, name="qaspercut")
    results = evaluate("qaspercut", settings=settings)
    assert results["results"]["qaspercut"]["alias"].startswith("qaspercut (variant of qaspercut")
    assert "OpenCompass" not in results["configs"]["qaspercut"]["metadata"]["protocol"]


@pytest.mark.parametrize("parent", ["qaspercut", "qaspercut_chat", "quac", "quac_instructed"])
@pytest.mark.parametrize("beside", [False, True])
def test_the_families_run_what_they_ran_before(tmp_path, parent, beside):
    from lm_eval.tasks import TaskManager

    pack = shutil.copytree(seekqa.tasks_path(), tmp_path / "tasks")
    write_variant(pack if beside else tmp_path / "own", parent)
    tag, paths = f"{parent.partition('_')[0]}_family", [pack, tmp_path / "own"]
    found = TaskManager(include_path=paths, include_defaults=False, metadata={"data": "sample"})
    assert "mine" in found.all_subtasks
    assert found.load([tag])["tasks"].keys() == manager().load([tag])["tasks"].keys()


@PARENTS
def test_the_commands_take_it_as_any_task(tmp_path, parent):
    settings = write_variant(tmp_path / "own", parent, PROMPT)
    run = save_run(tmp_path / "run", f"{parent},mine", Scripted(mixed), settings)
    want = scores(saved_results(run), "mine")["f1"]
    scored = seekqa.score(samples_file(run, "mine"), "mine", "sample", **settings)
    assert scored["scores"]["f1"] == want > 0
    shutil.rmtree(tmp_path / "own")
    [found] = seekqa.diff(run).comparisons
    assert (found.a, found.b, found.same_protocol) == (parent, "mine", False)
    assert found.score_b == pytest.approx(want)
    assert "The definitions differ in doc_to_text." in found.notes
    assert list(seekqa.table(run)["task"]) == [parent, "mine"]


def test_a_mere_new_name_is_the_same_protocol(tmp_path):
    run = save_run(tmp_path / "run", "quac,mine", settings=write_variant(tmp_path / "own", "quac"))
    assert seekqa.diff(run).comparisons[0].same_protocol


@pytest.mark.parametrize("key", ["validation_split", "test_split"])
def test_another_split_is_scored_or_refused_by_name(tmp_path, key):
    results = evaluate("mine", settings=write_variant(tmp_path, "quac", f"{key}: train"))
    assert len(prompts(results, "mine")) == 6
    assert not prompts(results, "mine").keys() & prompts(evaluate("quac"), "quac").keys()
    assert fields(results, "mine")["split"] == "train"
    assert "[train split]" in results["results"]["mine"]["alias"]
    with pytest.raises(SeekqaError, match=f"mine: {key}=test: QuAC has no public split"):
        evaluate("mine", settings=write_variant(tmp_path, "quac", f"{key}: test"))


@pytest.mark.parametrize(("length", "sent"), [("", 256), (", max_new_tokens: 9", 9)])
def test_generation_kwargs_without_max_gen_toks(tmp_path, length, sent):
    model = Scripted()
    settings = write_variant(tmp_path, "qaspercut", f"generation_kwargs: {{until: [X]{length}}}")
    results = evaluate("mine", model, settings)
    assert model.requests[0].args[1] == {"until": ["X"], "max_gen_toks": sent}
    assert fields(results, "mine")["max_gen_toks"] == str(sent)


@pytest.mark.parametrize(
    ("parent", "entry"),
    [
        ("qaspercut", "{metric: em}"),
        ("quac", "{metric: f1, aggregation: mean, higher_is_better: true}"),
        ("quac_all_turns", "{metric: official_f1, aggregation: mean}"),
        ("quac_all_turns", "{metric: heq_d}"),
    ],
)
def test_a_shorter_metric_list_reports_just_that(tmp_path, parent, entry):
    settings = write_variant(tmp_path, parent, f"metric_list: [{entry}]")
    model = Scripted(lambda doc: gold(doc) if "light" in doc["id"] else mixed(doc))
    results, name = evaluate(f"{parent},mine", model, settings), re.findall(r"\w+", entry)[1]
    ours, theirs = scores(results, "mine"), scores(results, parent)
    listed = {key for key in ours if not key.endswith("_stderr")}
    assert listed - {"trimmed", "empty", "answer_visible"} == {name}
    assert (ours[name], ours[f"{name}_stderr"]) == (theirs[name], theirs[f"{name}_stderr"])
    assert results["configs"]["mine"]["metadata"]["description"]["headline"] == name


def test_own_metadata_keeps_what_it_does_not_override(tmp_path):
    write_variant(tmp_path, "qaspercut", "metadata: {version: 3, trim: start}", name="middle")
    (tmp_path / "last.yaml").write_text("include: middle.yaml\ntask: last\nmetadata: {version: 4}")
    settings = {"include_path": tmp_path, "pretrained": DISTILGPT2, "max_length": 20_000}
    results = evaluate("middle,last", settings=settings)
    for task, version in (("middle", "3"), ("last", "4")):
        found = fields(results, task)
        assert (found["version"], found["window"], found["trim"]) == (version, "8192", "start")


REFUSED = {
    "custom_dataset": "custom_dataset: !function builtins.dict",
    "process_docs": "process_docs: null",
    "doc_to_text": "doc_to_text: '{{passage}}'",
    "doc_to_image": "doc_to_image: context",
    "doc_to_audio": "doc_to_audio: context",
    "use_prompt": "use_prompt: 'promptsource:*'",
    "output_type": "output_type: loglikelihood",
    "process_results": "process_results: null",
    "filter_list": "filter_list: [{name: all, filter: [{function: lowercase}]}]",
    "metric_list": "metric_list: [{metric: exact_match}]",
    "names no score": "metric_list: [{metric: trimmed}]",
    "doc_to_txt": "doc_to_txt: x",
    "own_history": "metadata: {own_history: true}",
}
WITHOUT_EFFECT = {
    "dataset_path": "dataset_path: allenai/quac",
    "dataset_name": "dataset_name: plain",
    "dataset_kwargs": "dataset_kwargs: {data_files: x.json}",
    "training_split": "training_split: other",
    "fewshot_split": "fewshot_split: other",
    "doc_to_target": "doc_to_target: '{{answers[0]}}'",
    "doc_to_choice": "doc_to_choice: [a, b]",
    "should_decontaminate": "should_decontaminate: true",
    "doc_to_decontamination_query": "doc_to_decontamination_query: context",
    "num_fewshot": "num_fewshot: 2\nfewshot_split: null",
    "fewshot_config": "fewshot_config: {samples: [{question: q}]}",
    "ignore_case": "metric_list: [{metric: f1, ignore_case: true}]",
}
SHOT = "{title: T, background: B, section_title: S, context: C, history: [], question: Q, "
SHOT += "answers: [A]}"
WORKING = {
    "description": ("description: 'Read on. '", r"^Read on\. Title"),
    "gen_prefix": ("gen_prefix: It is", r"Answer: It is$"),
    "target_delimiter": ("target_delimiter: '=>'", r"Answer:=>"),
    "fewshot_delimiter": ("fewshot_delimiter: '==='", r"===Title"),
    "training_split": ("fewshot_split: null\ntraining_split: train", r"(?s)Title.*Title"),
    "samples": (f"fewshot_split: null\nfewshot_config: {{samples: [{SHOT}]}}", r"^Title: T\n"),
    "shots' target": ("fewshot_config: {doc_to_target: 'X{{turn}}'}", r"Answer: X\d\n\nTitle"),
}


@pytest.mark.parametrize("key", REFUSED)
def test_what_cannot_work_is_refused_by_name_before_the_model_runs(tmp_path, key):
    model = Scripted()
    with pytest.raises(SeekqaError, match=f"mine: .*{key}"):
        evaluate("mine", model, write_variant(tmp_path, "quac", REFUSED[key]))
    assert not model.requests


@pytest.mark.parametrize("key", WITHOUT_EFFECT)
def test_a_key_without_effect_gets_a_warning_and_the_task_runs(tmp_path, logged, key):
    settings = write_variant(tmp_path, "quac", WITHOUT_EFFECT[key])
    results = evaluate("quac,mine", Scripted(mixed), settings)
    assert prompts(results, "mine") == prompts(results, "quac")
    assert scores(results, "mine")["f1"] == scores(results, "quac")["f1"] > 0
    [warning] = logged.having("has no effect")
    assert warning.startswith(f"mine: `{key}")


@pytest.mark.parametrize("key", WORKING)
def test_the_other_keys_reach_the_prompt(tmp_path, key):
    change, expected = WORKING[key]
    results = evaluate("mine", settings=write_variant(tmp_path, "quac", change), num_fewshot=1)
    assert [bool(re.search(expected, prompt)) for prompt in prompts(results, "mine").values()] == [
        True
    ] * 4


def test_fewshot_indices_choose_the_shots(tmp_path):
    def first_title(index):
        settings = write_variant(
            tmp_path, "quac", f"fewshot_config: {{fewshot_indices: [{index}]}}"
        )
        return next(
            iter(prompts(evaluate("mine", settings=settings, num_fewshot=1), "mine").values())
        )[:30]

    assert len({first_title(index) for index in range(3)}) == 3


def test_every_key_of_lm_eval_is_accounted_for():
    tested_elsewhere = {"task", "task_alias", "tag", "validation_split", "test_split", "metadata"}
    tested_elsewhere |= {"generation_kwargs", "repeats", "unsafe_code"}
    keys = {field.name for field in dataclasses.fields(TaskConfig)}
    assert keys <= REFUSED.keys() | WITHOUT_EFFECT.keys() | WORKING.keys() | tested_elsewhere


def test_alias_tag_and_unsafe_code(tmp_path):
    settings = write_variant(tmp_path, "quac", "task_alias: Mine\ntag: ours\nunsafe_code: true")
    with pytest.raises(ValueError, match="unsafe"):
        evaluate("ours", settings=settings)
    results = evaluate("ours", settings=settings, confirm_run_unsafe_code=True)
    assert results["results"]["mine"]["alias"] == "Mine (variant of quac) [sample data]"


def test_filters_are_scored_and_the_commands_read_the_first(tmp_path):
    settings = write_variant(tmp_path / "own", "quac", LAST_WORD)
    run = save_run(tmp_path / "run", "quac,mine", settings=settings)
    figures = saved_results(run)["results"]["mine"]
    assert 0 < figures["f1,last"] < figures["f1,whole"] == 1
    assert seekqa.diff(run).comparisons[0].score_b == pytest.approx(figures["f1,last"])
    for task in ("quac", "mine"):  # replies that are still to be filtered, and filtered ones
        scored = seekqa.score(samples_file(run, task), "mine", "sample", **settings)
        assert scored["scores"]["f1"] == figures["f1,last"]


def test_a_prompt_without_the_context_shows_no_answer(tmp_path):
    settings = write_variant(tmp_path, "qaspercut", "doc_to_text: 'Q: {{question}}'")
    results = evaluate("mine", settings=settings | {"pretrained": DISTILGPT2})
    assert scores(results, "mine")["answer_visible"] == 0


def own_scorer(folder, source=OWN_SCORER):
    change = "process_results: !function own.score\nmetric_list: [{metric: f1}]"
    settings = write_variant(folder, "quac", change)
    (folder / "own.py").write_text(source)
    return settings


def test_a_users_hook_counts_by_its_source_wherever_it_stands(tmp_path):
    def definition(name, source):
        return load_task("mine", **own_scorer(tmp_path / name, source)).description.definition

    assert definition("here", OWN_SCORER) == definition("there", OWN_SCORER.replace("\n", "\r\n"))
    assert definition("here", OWN_SCORER) != definition("other", OWN_SCORER.replace("= 1", "= 2"))


def test_a_variants_own_scorer_is_never_run_again(tmp_path):
    run = save_run(tmp_path / "run", "quac,mine", settings=own_scorer(tmp_path / "own"))
    (tmp_path / "own" / "imported").unlink()
    [path] = run.rglob("results_*.json")
    for name in (None, "os.system", "scorer"):
        results = json.loads(path.read_bytes())
        results["configs"]["mine"]["metadata"]["description"]["scorer"] = name
        path.write_text(json.dumps(results))
        [found] = seekqa.diff(run).comparisons
        assert (found.score_a, found.score_b) == (1, pytest.approx(scores(results, "mine")["f1"]))
        assert any("its own scorer logged" in note for note in found.notes)
    assert not (tmp_path / "own" / "imported").exists()


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


def test_the_documented_protocol_is_one_yaml_and_one_module(tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    (own / "titles.yaml").write_text(code_blocks("development.md", "yaml")[0])
    (own / "titles.py").write_text(code_blocks("development.md", "python")[0])
    settings = {"include_path": own, "pretrained": DISTILGPT2, "data": long_data(tmp_path / "data")}
    right = save_run(tmp_path / "a", "qasper_titles", Scripted(), settings)
    wrong = save_run(tmp_path / "b", "qasper_titles", Scripted(lambda doc: "no"), settings)
    figures = scores(saved_results(right), "qasper_titles")
    assert (figures["same_title"], figures["trimmed"]) == (1, 1)
    [found] = seekqa.diff(right, wrong).comparisons
    assert (found.metric, found.delta, found.same_protocol) == ("same_title", 1, True)
    replies = samples_file(right, "qasper_titles")
    assert seekqa.score(replies, "qasper_titles", settings["data"], include_path=own)["n"] == 4


def test_the_documented_variant(tmp_path):
    [script] = code_blocks("variants.md", "sh")
    assert script.count("\n") <= 10
    flags = f'{DISTILGPT2} --metadata \'{{"data": "sample"}}\''
    script = script.replace("MODEL", f"--model dummy --model_args pretrained={flags}")
    script = f"export PATH={Path(sys.executable).parent}:$PATH HF_HUB_OFFLINE=1\n{script}"
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "qaspercut (A) against qaspercut_instructed (B): different protocols" in done.stdout
    prompt = samples_file(tmp_path / "out", "qaspercut_instructed").read_text("utf-8")
    assert "answers the question, and write nothing else.\\nQuestion: What" in prompt


def test_a_run_parses_each_file_once(tmp_path, monkeypatch):
    read, stock = [], sources.read_file
    monkeypatch.setattr(
        sources, "read_file", lambda path, *rest: read.append(path) or stock(path, *rest)
    )
    tasks = "qaspercut_family,quac_family,qasper_builtin,qasper_full"
    evaluate(tasks, settings={"data": long_data(tmp_path / "data", 1)}, num_fewshot=1)
    assert len(read) == len(set(read)) == 4


def test_a_yaml_needs_none_of_the_packs_keys(tmp_path):
    hooks = "!function seekqa.tasks.qaspercut.hooks"
    (tmp_path / "copy.yaml").write_text(f"""
task: copy
class: {hooks}.SeekqaTask
custom_dataset: {hooks}.load_papers
validation_split: validation
process_docs: {hooks}.cut_at_evidence
doc_to_text: "{{{{context}}}}\\nAnswer these questions:\\nQ: {{{{question}}}}?\\nA:"
doc_to_target: answers
generation_kwargs: {{until: [], max_gen_toks: 50, do_sample: false, temperature: 0}}
process_results: {hooks}.score_qasper
metric_list:
  - {{metric: f1, aggregation: {hooks}.mean , higher_is_better: true}}
  - {{metric: trimmed, aggregation: {hooks}.mean , higher_is_better: false}}
metadata: {{version: 1, window: 8192}}
""")
    settings = {"include_path": tmp_path, "pretrained": DISTILGPT2}
    results = evaluate("copy,qaspercut", Scripted(mixed), settings)
    assert fields(results, "copy") == fields(results, "qaspercut")
    for name in ("f1", "f1_stderr", "trimmed"):
        assert scores(results, "copy")[name] == scores(results, "qaspercut")[name]
