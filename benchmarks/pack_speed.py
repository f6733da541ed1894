"""Time all but the model: start-up, the tasks' own work, and `seekqa diff`. For Linux."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from tabulate import tabulate

from seekqa import tasks_path
from seekqa.catalog import TASKS

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
QASPER_QUESTIONS, QUAC_QUESTIONS, QUAC_TRAIN_QUESTIONS = 647, 7354, 83568


def write_repeated(source: Path, target: Path, scale: int) -> None:
    """The source's records again and again under new ids, up to `scale` times the official size."""
    target.mkdir()
    name = "qasper-dev-v0.3.json"
    papers = dict(
        repeated_papers(json.loads((source / name).read_bytes()), scale * QASPER_QUESTIONS)
    )
    (target / name).write_text(json.dumps(papers))
    for name, size in (
        ("val_v0.2.json", QUAC_QUESTIONS),
        ("train_v0.2.json", QUAC_TRAIN_QUESTIONS),
    ):
        entries = repeated_dialogues(json.loads((source / name).read_bytes())["data"], scale * size)
        (target / name).write_text(json.dumps({"data": list(entries)}))


def repeated_papers(papers: dict[str, Any], questions: int) -> Iterator[tuple[str, Any]]:
    for copy in count():
        for key, paper in papers.items():
            qas = [q | {"question_id": f"{copy}-{q['question_id']}"} for q in paper["qas"]]
            yield f"{copy}-{key}", paper | {"title": f"{paper['title']} {copy}", "qas": qas}
            questions -= sum(
                any(a["answer"]["extractive_spans"] for a in q["answers"]) for q in qas
            )
            if questions <= 0:
                return


def repeated_dialogues(entries: list[Any], questions: int) -> Iterator[Any]:
    for copy in count():
        for entry in entries:
            [body] = entry["paragraphs"]
            qas = [q | {"id": f"{copy}-{q['id']}"} for q in body["qas"]]
            yield entry | {"paragraphs": [body | {"id": f"{copy}-{body['id']}", "qas": qas}]}
            questions -= len(qas)
            if questions <= 0:
                return


def own_work(task: str, data: Path, window: int, tokenize: bool) -> tuple[float, float, float]:
    """Seconds and peak GB to load, fit and score; and seconds for one pass of the tokenizer.

    Imports come first and are not timed, since a model's backend has made them already.
    """
    from lm_eval.evaluator import evaluate
    from lm_eval.models.dummy import DummyLM
    from lm_eval.tasks import TaskManager
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    metadata = {"data": str(data), "pretrained": TOKENIZER, "max_length": window}
    start = time.perf_counter()
    manager = TaskManager(include_path=tasks_path(), include_defaults=False, metadata=metadata)
    loaded = manager.load([task])
    evaluate(lm=DummyLM(), task_dict=loaded, log_samples=False)
    seconds = time.perf_counter() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9

    start = time.perf_counter()
    for request in loaded["tasks"][task].instances if tokenize else []:
        tokenizer.encode(request.args[0])
    return seconds, gigabytes, time.perf_counter() - start


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def own_work_table(folder: Path, window: int, tasks: list[str]) -> str:
    rows = []
    for task in tasks:
        runs = [in_new_process(own_work, task, folder / "1", window, True) for _ in range(3)]
        seconds, memory, one_pass = map(median, zip(*runs, strict=True))
        seconds_10, memory_10, _ = in_new_process(own_work, task, folder / "10", window, False)
        figures = [seconds, 2 * one_pass + 2, memory, seconds_10 / seconds, memory_10 / memory]
        rows.append([task, *figures])
    headers = ["task", "own work s", "allowed s", "peak GB", "10x: time", "10x: memory"]
    return tabulate(rows, headers, tablefmt="github", floatfmt=".2f")


def wall_time(*command: object, repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", *map(str, command)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return median(times)


def command_table(folder: Path) -> str:
    dummy = ["--model", "dummy", "--tasks", "qaspercut,quac", "--metadata", "data=sample"]
    stock = wall_time("lm_eval", *dummy, "--include_path", tasks_path())
    preset = wall_time("seekqa", "run", *dummy)
    everything = ["--tasks", "qaspercut_family,quac_family,qasper_builtin", "--log_samples"]
    everything += ["--model", "dummy", "--metadata", f"data={folder / '1'}"]
    for run in "ab":
        wall_time("seekqa", "run", *everything, "--output_path", folder / run, repeats=1)
    rows = [
        ["lm_eval, s", stock],
        ["seekqa run, s", preset],
        ["their ratio", preset / stock],
        ["seekqa diff, one run, s", wall_time("seekqa", "diff", folder / "a")],
        ["seekqa diff, two runs, s", wall_time("seekqa", "diff", folder / "a", folder / "b")],
    ]
    return tabulate(rows, ["command", "median of 5"], tablefmt="github", floatfmt=".2f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of JSON files under the official names")
    parser.add_argument("--window", type=int, default=8192)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, help="time only their own work")
    arguments = parser.parse_args()

    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(TOKENIZER)  # cached now, so that no timing includes the network
    os.environ.update(HF_HUB_OFFLINE="1", TOKENIZERS_PARALLELISM="false", TQDM_DISABLE="1")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for scale in (1, 10):
            in_new_process(write_repeated, arguments.data, folder / str(scale), scale)
        if not arguments.tasks:
            print(command_table(folder), end="\n\n", flush=True)
        print(own_work_table(folder, arguments.window, arguments.tasks or list(TASKS)))


if __name__ == "__main__":
    main()
