"""What the pack relies on and upstream does not promise. Each failure names what it breaks."""

import importlib.util
import inspect
import re
from pathlib import Path

import pytest
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalChatCompletion

from seekqa import backends
from seekqa.adapter import internals
from seekqa.harness.definition import read_yaml
from seekqa.harness.task import SeekqaTask
from support.running import ROOT, Scripted, evaluate, load_task, run_command, write_variant


@pytest.mark.parametrize("cached", [False, True])
def test_the_model_is_on_the_call_stack(tmp_path, monkeypatch, cached):
    found, stock, model = [], SeekqaTask.prepare, Scripted()
    monkeypatch.setattr(
        SeekqaTask,
        "prepare",
        lambda *args: found.append(internals.running_evaluation()) or stock(*args),
    )
    cache = str(tmp_path / "cache") if cached else None
    evaluate("quac,qaspercut", model, model_args={"engine": "e"}, use_cache=cache)
    assert found[0].model, "evaluate() renamed `lm`: no backend is asked, and own history fails"
    assert found[0].model is model, "CachingLM.lm moved: as above"
    assert found[0] is found[1], "warnings repeat, and tokenizers load again"
    assert found[0].model_args == {"engine": "e"}, "from Python, a chat API's tokenizer= is lost"
    if cached:
        assert len(found[0].cache) == 14, "CachingLM.dbdict moved: --use_cache keeps nothing"


def test_only_internals_patches_inspects_or_uses_private_names():
    pattern = re.compile(
        r"unittest\.mock|currentframe|_getframe|\b(?:lm|task)\._[a-z]|lm_eval[\w.]*\._[a-z]"
    )
    files = (ROOT / "utils").rglob("*.py")
    assert {path.name for path in files if pattern.search(path.read_text())} == {"internals.py"}


def test_an_api_backend_shows_its_request():
    lm = LocalChatCompletion(base_url="http://127.0.0.1:1", model="m")
    body = internals.request_body(lm, {"until": ["x"], "temperature": 0.5}, [{}], 0)
    assert (body["stop"], body["temperature"]) == (["x"], 0.5), "stops and `forced` go unchecked"


def test_includes_can_be_walked(tmp_path):
    write_variant(tmp_path, "qaspercut_chat", "metadata: {version: 9}")
    metadata = read_yaml(tmp_path / "mine.yaml")["metadata"]
    assert (metadata["version"], metadata["window"]) == (9, 8192), "variants lose their settings"


def test_filters_can_be_applied_outside_a_run():
    request = Instance("generate_until", {}, (), 0, resps=["a", "b"])
    internals.apply_filters_to(load_task("quac"), [request])
    assert request.filtered_resps == {"none": "a"}, "`seekqa score` and the trial scoring break"


def test_the_names_that_seekqa_run_swaps():
    from lm_eval.config.evaluate_config import EvaluatorConfig

    source = inspect.getsource(EvaluatorConfig.process_tasks)
    assert "from lm_eval.tasks import TaskManager" in source, "`seekqa run` finds no task"


def test_an_unsupported_lm_eval_is_named_in_one_line(tmp_path):
    (tmp_path / "lm_eval-0.5.0.dev1.dist-info").mkdir()
    (tmp_path / "lm_eval-0.5.0.dev1.dist-info/METADATA").write_text(
        "Name: lm_eval\nVersion: 0.5.0.dev1"
    )
    done = run_command("seekqa", "run", cwd=tmp_path, check=False, PYTHONPATH=str(tmp_path))
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "lm-eval 0.5.0.dev1 is not supported" in line


@pytest.mark.parametrize("name", backends.KNOWN)
def test_the_backends_classes_are_where_they_were(name):
    module, _, class_name = name.rpartition(".")
    spec = importlib.util.find_spec(module)
    source = Path(spec.origin).read_text("utf-8")
    assert f"class {class_name}(" in source, f"{name} would be judged by its model args"


def test_the_advice_that_is_filtered_is_the_only_warning_of_hfs_generate_until():
    source = inspect.getsource(HFLM.generate_until)
    assert source.count("eval_logger.") == 1, "an encoder-decoder's run would hide another warning"
