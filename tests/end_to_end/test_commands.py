"""The real `lm_eval` and `seekqa` commands, from a folder that is not the checkout."""

import ast
import shutil
import subprocess
import sys
from itertools import groupby

import lm_eval.tasks.manager
import pytest

from seekqa import tasks_path
from seekqa.harness.command import run
from seekqa.harness.loading import task_manager
from support.models import save_checkpoint
from support.running import (
    DISTILGPT2,
    ROOT,
    SMOLLM2,
    command,
    read_lines,
    run_command,
    samples_file,
    saved_replies,
    saved_results,
    scores,
)
from support.servers import recording_api

SAMPLE = ["--metadata", '{"data": "sample"}', "--log_samples"]
EVERYTHING = "qaspercut_family,quac_family,qasper_builtin,qasper_full,qasper_evidence"


@pytest.mark.slow
def test_a_clone_uses_its_own_code_and_seekqa_run_gives_the_same(tmp_path):
    for folder in ("tasks", "utils"):
        shutil.copytree(ROOT / folder, tmp_path / "clone" / folder)
    flags = ["--model", "dummy", "--tasks", EVERYTHING, *SAMPLE]
    plain = run_command(
        *["lm_eval", *flags, "--include_path", "clone/tasks", "--output_path", "plain"],
        cwd=tmp_path,
        HF_HUB_OFFLINE="1",
    )
    preset = run_command(
        "seekqa", "run", *flags, "--output_path", "preset", cwd=tmp_path, HF_HUB_OFFLINE="1"
    )
    assert "qaspercut (not lm-eval's qasper protocol) [sample data]" in plain.stdout
    assert "Signature: quac|version:1|" in plain.stderr
    assert preset.stdout == plain.stdout
    results = saved_results(tmp_path / "plain")
    data = results["configs"]["quac"]["metadata"]["data_files"]["validation"]
    assert data["path"].startswith(str(tmp_path / "clone"))
    assert results["task_hashes"] == saved_results(tmp_path / "preset")["task_hashes"]
    assert "different protocols" in run_command("seekqa", "diff", "plain", cwd=tmp_path).stdout


def test_another_projects_utils_is_not_mistaken_for_the_packs(tmp_path):
    shutil.copytree(ROOT / "tasks", tmp_path / "tasks")
    (tmp_path / "utils").mkdir()
    (tmp_path / "utils" / "__init__.py").write_text("raise SystemExit('the wrong utils')")
    script = (
        "import sys; from lm_eval.tasks import TaskManager; "
        "TaskManager(None, 'tasks', False, {'data': 'sample'}).load(['qaspercut', 'quac']); "
        "print(*sys.modules)"
    )
    modules = run_command("python", "-c", script, cwd=tmp_path).stdout.split()
    assert "seekqa.harness.task" in modules
    assert not {"seekqa.analysis", "seekqa.cli", "matplotlib", "bm25s", "utils"} & set(modules)


def test_task_code_imports_only_what_lm_eval_brings():
    sources = [
        p
        for p in (ROOT / "utils").rglob("*.py")
        if not {"analysis", "saved", "outside"} & set(p.parts)
    ]
    imported = set()
    for path in [*sources, *(ROOT / "tasks").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    on_demand = {"transformers", "torch", "accelerate", "bm25s", "peft"}
    brought = {"lm_eval", "datasets", "pyarrow", "tqdm", "seekqa", "jinja2", "yaml"}
    brought |= {"aiohttp", "fsspec", "requests", "scipy"}  # through datasets and scikit-learn
    brought |= {"filelock", "yarl", "pandas", "certifi", "huggingface_hub", "numpy", "urllib3"}
    assert imported - sys.stdlib_module_names == brought | on_demand


@pytest.mark.slow
def test_a_real_model_through_hf_and_hf_fast(tmp_path):
    flags = ["--model_args", f"pretrained={SMOLLM2},dtype=float32", "--tasks", "qaspercut,quac"]
    flags += [*SAMPLE, "--limit", 2, "--device", "cpu", "--gen_kwargs", "max_gen_toks=20"]
    path = run_command("seekqa", "path", cwd=tmp_path).stdout.strip()
    assert path == str(tasks_path())
    run([*map(str, flags), "--output_path", str(tmp_path / "hf")])
    run_command(
        "seekqa",
        "run",
        "--model",
        "hf-fast",
        *flags,
        "--output_path",
        "fast",
        cwd=tmp_path,
    )
    stock, fast = saved_results(tmp_path / "hf"), saved_results(tmp_path / "fast")
    assert (stock["config"]["batch_size"], fast["config"]["batch_size"]) == (1, "auto")
    for task in ("qaspercut", "quac"):
        assert scores(fast, task) == scores(stock, task)
        assert any(reply.strip() for reply in saved_replies(tmp_path / "hf", task))
    assert scores(stock, "qaspercut")["f1"] + scores(stock, "quac")["f1"] > 0


def test_a_closed_pipe_loses_no_report(tmp_path):
    run = ROOT / "tests" / "frozen" / "run_format_1"
    with subprocess.Popen(
        command("seekqa", "diff", run, "--html", tmp_path / "page.html"),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert (tmp_path / "page.html").is_file()


def test_seekqa_run_reports_bad_input_without_a_traceback(tmp_path):
    flags = ["--model", "dummy", "--tasks", "quac"]
    done = run_command("seekqa", "run", *flags, cwd=tmp_path, check=False, SEEKQA_DATA="nowhere")
    assert done.returncode == 1
    assert "nowhere does not exist" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("tasks", "indexed"), [("quac,qasper_builtin,mine", False), ("quac,other", True)]
)
def test_seekqa_run_indexes_builtin_tasks_only_when_needed(tmp_path, monkeypatch, tasks, indexed):
    # In place of lm-eval's thousands, which take ten seconds to index.
    (tmp_path / "stock").mkdir()
    (tmp_path / "stock" / "other.yaml").write_text("task: other")
    monkeypatch.setattr(lm_eval.tasks.manager, "__file__", str(tmp_path / "stock" / "manager.py"))
    (tmp_path := tmp_path / "own").mkdir()
    (tmp_path / "mine.yaml").write_text(
        f"include: {tasks_path()}/quac/quac.yaml\ntask: mine\ntag: x"
    )
    names = task_manager(tasks, str(tmp_path)).all_tasks
    assert {"quac", "mine", "other" if indexed else "qasper_bool"} <= set(names)
    assert ("other" in names) == indexed


@pytest.mark.parametrize("concurrent", [1, 2])
def test_seekqa_run_sends_a_dialogues_turns_together(tmp_path, concurrent):
    with recording_api() as server:
        args = f"model={DISTILGPT2},base_url={server.url}/v1/completions,tokenized_requests=False"
        flags = [
            "--model",
            "local-completions",
            "--model_args",
            args,
            f"num_concurrent={concurrent}",
        ]
        run([*flags, "--tasks", "quac_all_turns", *SAMPLE, "--output_path", str(tmp_path)])
    rows = read_lines(samples_file(tmp_path, "quac_all_turns"))
    titles = {row["arguments"]["gen_args_0"]["arg_0"]: row["doc"]["title"] for row in rows}
    arrived = [titles[request["prompt"]] for request in server.received[3:]]  # after the trial
    assert len(list(groupby(arrived))) <= (5 if concurrent == 1 else 12)


@pytest.mark.parametrize("given", [["-b", "1"], ["--config", "run.yaml"]])
def test_a_batch_size_that_the_user_gives_hf_fast_holds(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.yaml").write_text("batch_size: 1")
    flags = ["--model", "hf-fast", "--model_args", f"pretrained={save_checkpoint(tmp_path / 'm')}"]
    run(
        [*flags, *given, "--device", "cpu", "--tasks", "quac", *SAMPLE, "--limit", "1", "-o", "out"]
    )
    assert int(saved_results(tmp_path / "out")["config"]["batch_size"]) == 1
