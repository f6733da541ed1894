"""What the adapter leans on and lm-eval does not promise. Each failure names what it breaks."""

import importlib.util
import inspect
import re
from dataclasses import fields
from pathlib import Path

import lm_eval.evaluator
import pytest
from lm_eval.api.task import Task
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalChatCompletion

from seekqa import SeekqaError
from seekqa.adapter import callers, model_types, models
from seekqa.adapter.saving import Saver
from seekqa.adapter.task import BuildOptions
from seekqa.backends.registry import KNOWN
from seekqa.harness.task import SeekqaTask
from seekqa.harness.yaml_files import read_yaml
from seekqa.records.request import Request
from support.models import save_checkpoint
from support.readers import ask, reader
from support.running import ROOT, Scripted, evaluate, load_task, run_command, write_variant
from support.servers import recording_api


@pytest.mark.parametrize("cached", [False, True])
def test_the_model_is_on_the_call_stack(tmp_path, monkeypatch, cached):
    calls, start_run, model = [], SeekqaTask.start_run, Scripted()

    def note_call(task, call, options):
        calls.append(call)
        start_run(task, call, options)

    monkeypatch.setattr(SeekqaTask, "start_run", note_call)
    cache = str(tmp_path / "cache") if cached else None
    flags = {"model_args": {"engine": "e"}, "torch_random_seed": 7, "gen_kwargs": "top_p=0.5"}
    evaluate("quac,qaspercut", model, use_cache=cache, **flags)
    assert calls[0].lm is model, "CachingLM.lm moved: the wrong object is asked"
    assert calls[0].frame is calls[1].frame, "warnings repeat, and tokenizers load again"
    assert calls[0].model_args == {"engine": "e"}, "from Python, a chat API's tokenizer= is lost"
    assert (calls[0].seeds.torch, calls[0].gen_kwargs) == (7, {"top_p": 0.5})
    if cached:
        assert len(calls[0].cache) == 14, "CachingLM.dbdict moved: --use_cache keeps nothing"


def change_code(monkeypatch, name, **changes):
    function = inspect.unwrap(getattr(lm_eval.evaluator, name))
    monkeypatch.setattr(function, "__code__", function.__code__.replace(**changes))


@pytest.mark.parametrize("function", callers.PARAMETERS)
def test_a_renamed_function_of_the_evaluator_stops_the_run(monkeypatch, function):
    change_code(monkeypatch, function, co_name="renamed")
    with recording_api(reader(count=lambda tokens: min(tokens, 60))) as server:
        with pytest.raises(SeekqaError, match=r"has changed.*`renamed`.*pip install"):
            ask(server)
        assert not server.received


def test_a_renamed_parameter_stops_the_run(monkeypatch):
    names = inspect.unwrap(lm_eval.evaluator.simple_evaluate).__code__.co_varnames
    renamed = tuple("numpy_seed" if name == "numpy_random_seed" else name for name in names)
    change_code(monkeypatch, "simple_evaluate", co_varnames=renamed)
    with pytest.raises(SeekqaError, match=r"has changed.*no parameter `numpy_random_seed`"):
        evaluate("quac")


def test_a_hook_that_is_no_longer_called_stops_the_run(monkeypatch):
    monkeypatch.setattr(SeekqaTask, "build_all_requests", Task.build_all_requests)
    with pytest.raises(SeekqaError, match=r"has changed.*has not built its requests"):
        evaluate("quac")


def test_an_unknown_option_for_building_requests_stops_the_run(monkeypatch):
    build = SeekqaTask.build_all_requests
    monkeypatch.setattr(
        SeekqaTask, "build_all_requests", lambda task, **given: build(task, persona="x", **given)
    )
    with pytest.raises(SeekqaError, match=r"has changed.*persona"):
        evaluate("quac")
    parameters = inspect.signature(Task.build_all_requests).parameters
    assert {option.name for option in fields(BuildOptions)} == parameters.keys() - {"self"}


def test_a_private_name_that_is_gone_stops_the_run():
    lm = LocalChatCompletion(base_url="http://127.0.0.1:1", model="m")
    del lm._concurrent
    with pytest.raises(SeekqaError, match=r"has changed.*no `_concurrent`"):
        models.api_options(lm)


def test_a_task_is_not_scored_outside_lm_evals_evaluator():
    with pytest.raises(SeekqaError, match=r"model was not found.*seekqa.export"):
        load_task("quac").build_all_requests()


def test_every_task_is_tried_before_any_is_asked_and_lm_eval_asks_nothing_itself():
    model = Scripted()
    evaluate("quac_all_turns,qaspercut", model)
    tasks = [request.task_name for request in model.requests]
    assert set(tasks[:6]) == {"quac_all_turns", "qaspercut"}, "a fault is found too late"
    assert len(tasks) == 19 + 10, "questions are asked twice"


def test_write_out_logs_the_first_prompt(caplog):
    with caplog.at_level("INFO", "lm_eval.evaluator_utils"):
        logger = lm_eval.evaluator_utils.eval_logger
        logger.addHandler(caplog.handler)
        try:
            results = evaluate("quac", write_out=True)
        finally:
            logger.removeHandler(caplog.handler)
    assert results["samples"]["quac"][0]["arguments"][0][0] in caplog.text


def test_only_the_adapter_patches_inspects_or_uses_private_names():
    pattern = re.compile(
        r"unittest\.mock|currentframe|_getframe|__class__ =|\b(?:lm|task|api)\._[a-z]"
        r"|lm_eval[\w.]*\._[a-z]|\._instances|\._filters"
    )
    leaning = {
        path.relative_to(ROOT / "utils").as_posix()
        for path in (ROOT / "utils").rglob("*.py")
        if pattern.search(path.read_text())
    }
    # hf-fast is itself one of lm-eval's model classes, and extends private methods of `hf`.
    assert {path for path in leaning if not path.startswith("adapter/")} == {"fast/internals.py"}


def test_an_api_backend_shows_its_request_and_options():
    lm = LocalChatCompletion(base_url="http://127.0.0.1:1", model="m", num_concurrent=3, seed=5)
    body = models.request_body(lm, {"until": ["x"], "temperature": 0.5}, [{}], 0)
    assert (body["stop"], body["temperature"]) == (["x"], 0.5), "stops and `forced` go unchecked"
    assert models.api_options(lm) == (1, 3, 256, 5)
    assert missing_members(lm, model_types.ApiModel) == []


def missing_members(lm, protocol):
    classes = [base for base in protocol.__mro__ if base.__module__ == model_types.__name__]
    names = {name for base in classes for name in [*vars(base), *base.__annotations__]}
    return [name for name in names if not name.startswith("_") and not hasattr(lm, name)]


def test_hf_reports_each_text_and_its_engines_outputs(tmp_path):
    lm, texts, batches = HFLM(save_checkpoint(tmp_path), device="cpu"), [], []
    with (
        models.reporting_results(lm, lambda arguments, text: texts.append(text)),
        models.watching_engine(lm, lambda outputs, options: batches.append(options)),
    ):
        returned = models.call_model(lm, [Request("Hi", {"until": [], "max_gen_toks": 2})])
    assert texts == returned, "a killed run loses its replies"
    assert "attention_mask" in batches[0], "replies have no ending and no token counts"
    assert missing_members(lm, model_types.HuggingFaceModel) == []


def test_includes_can_be_walked(tmp_path):
    write_variant(tmp_path, "qaspercut_chat", "metadata: {version: 9}")
    metadata = read_yaml(tmp_path / "mine.yaml")["metadata"]
    assert (metadata["version"], metadata["window"]) == (9, 8192), "variants lose their settings"


def test_filters_can_be_applied_outside_a_run():
    assert load_task("quac").filtered({}, "a") == ["a"], "`seekqa score` breaks"


def test_an_error_that_the_tracker_only_logs_is_raised(tmp_path, monkeypatch):
    saver = Saver(output_path=str(tmp_path))
    results = evaluate("quac", evaluation_tracker=saver)

    def fail(tracker):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr("lm_eval.loggers.evaluation_tracker.asdict", fail)
    EvaluationTracker.save_results_aggregated(saver, results)  # lm-eval's own goes on
    with pytest.raises(SeekqaError, match="Input/output error"):
        saver.save_results_aggregated(results)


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


@pytest.mark.parametrize("name", KNOWN)
def test_the_backends_classes_are_where_they_were(name):
    module, _, class_name = name.rpartition(".")
    spec = importlib.util.find_spec(module)
    source = Path(spec.origin).read_text("utf-8")
    assert f"class {class_name}(" in source, f"{name} would be judged by its model args"


def test_the_advice_that_is_filtered_is_the_only_warning_of_hfs_generate_until():
    source = inspect.getsource(HFLM.generate_until)
    assert source.count("eval_logger.") == 1, "an encoder-decoder's run would hide another warning"
