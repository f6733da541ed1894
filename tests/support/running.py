"""Drive the real lm-eval, from Python or as a command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import lm_eval.models
from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

from seekqa import tasks_path
from seekqa.cli import main
from seekqa.records.setup import SETTINGS

ROOT = Path(__file__).resolve().parents[2]
BUILTIN_QASPER = Path(lm_eval.__file__).parent / "tasks" / "qasper"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
DISTILGPT2 = "distilbert/distilgpt2"
FLAN_T5 = "google/flan-t5-small"


LAX = {"ignore_faults": True}
FAMILIES = "qaspercut_family,quac_family"
EVERYTHING = f"{FAMILIES},qasper_builtin,qasper_full,qasper_evidence"
RELEASED_TASKS = [
    "qaspercut", "qaspercut_chat", "qaspercut_uncut", "qaspercut_abstract",
    "quac", "quac_all_turns", "quac_helm",
]  # fmt: skip
TASKS = [*RELEASED_TASKS, "quac_instructed", "quac_own_history", "qasper_full", "qasper_evidence"]


def gold(doc):
    return " " + (doc["answers"][0] if "answers" in doc else doc["answer"])


def mixed(doc):
    """Right, partly right, wrong and empty replies, by a rule that depends on the doc alone."""
    right = gold(doc)
    replies = [right, f"\n{right} or so.\nQ: more", " something else", right.upper(), ""]
    return replies[len(doc["question"]) % len(replies)]


class Scripted(LM):
    """Replies with a function of the doc. Of yes and no it prefers `choice`."""

    tokenizer_name = "scripted"

    def __init__(self, reply=gold, choice="yes"):
        super().__init__()
        self.reply, self.choice, self.requests = reply, choice, []

    def generate_until(self, requests):
        self.requests += requests
        return [self.reply(request.doc) for request in requests]

    def loglikelihood(self, requests):
        return [(-1.0 if r.args[1].strip() == self.choice else -2.0, False) for r in requests]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError

    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        return "".join(f"[{m['role']}]{m['content']}" for m in chat_history) + "[assistant]"


def manager(include_path=None, **settings):
    return TaskManager(
        include_path=[BUILTIN_QASPER, tasks_path(), *([include_path] if include_path else [])],
        include_defaults=False,
        metadata={"data": "sample"} | settings,
    )


def load_task(name, **settings):
    return manager(**settings).load([name])["tasks"][name]


def write_variant(folder, parent, text="", name="mine"):
    """A user's YAML that includes one of the pack's. Returns the settings that find it."""
    [included] = tasks_path().glob(f"*/{parent}.yaml")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.yaml").write_text(f"include: {included}\ntask: {name}\n{text}\n")
    return {"include_path": folder}


def evaluate(tasks, model=None, settings=None, **flags):
    """As the command line does, it shows the model args to the tasks."""
    if "qaspercut_chat" in tasks and not flags.get("apply_chat_template"):
        settings = LAX | (settings or {})
    return simple_evaluate(
        model=model or Scripted(),
        tasks=tasks.split(","),
        task_manager=manager(**flags.get("model_args", {}) | (settings or {})),
        **flags,
    )


def save_run(folder, tasks, model=None, settings=None, log_samples=True, **flags):
    """Write the files that lm-eval's command line writes, with the calls that it makes."""
    tracker = EvaluationTracker(output_path=str(folder))
    results = evaluate(
        tasks, model, settings, evaluation_tracker=tracker, log_samples=log_samples, **flags
    )
    save(tracker, results)
    return folder


def save(tracker, results):
    samples = results.pop("samples", None)
    tracker.save_results_aggregated(results=results, samples=samples)
    for task, rows in (samples or {}).items():
        tracker.save_results_samples(task_name=task, samples=rows)


def prompts(results, task):
    return {row["doc"]["id"]: row["arguments"][0][0] for row in results["samples"][task]}


def scores(results, task):
    row = results["results"][task]
    keys = (key for key in row if "," in key and "_stderr_stderr" not in key)  # which are not saved
    return {key.removesuffix(",none"): row[key] for key in keys}


def signature(results, task):
    return results["configs"][task]["metadata"]["signature"]


def fields(results, task):
    """The signature's words, with "none" for a setting that it leaves out."""
    parts = signature(results, task).split("|")[1:]
    words = dict.fromkeys(SETTINGS, "none") | dict(part.partition(":")[::2] for part in parts)
    return {name: word for name, word in words.items() if name not in ("prompts", "seekqa")}


def output_of(capsys, *arguments):
    """What a `seekqa` command prints in this process."""
    capsys.readouterr()
    assert main([*map(str, arguments)]) == 0
    return capsys.readouterr().out


def command(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def run_command(program, *arguments, cwd, check=True, **environment):
    done = subprocess.run(
        command(program, *arguments),
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not check or done.returncode == 0, done.stderr[-3000:]
    return done


def read_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def saved_results(folder):
    [path] = folder.rglob("results_*.json")
    return json.loads(path.read_bytes())


def samples_file(folder, task):
    [path] = folder.rglob(f"samples_{task}_2*.jsonl")
    return path


def saved_replies(folder, task):
    return [row["filtered_resps"][0] for row in read_lines(samples_file(folder, task))]
