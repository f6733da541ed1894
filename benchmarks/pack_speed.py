"""Time all but the model: start-up, the tasks' own work, the commands and the report. For Linux."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from lm_eval.tasks import TaskManager
from tabulate import tabulate

from seekqa import export, tasks_path

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = TaskManager(include_path=tasks_path(), include_defaults=False).all_subtasks
TASKS = [name for name in NAMES if not name.endswith("_family")]
COMPARED = "qaspercut_family,quac,quac_all_turns,quac_helm,qasper_builtin"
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
        ("val_v0.2.json", scale * QUAC_QUESTIONS),
        ("train_v0.2.json", QUAC_TRAIN_QUESTIONS),
    ):
        entries = repeated_dialogues(json.loads((source / name).read_bytes())["data"], size)
        (target / name).write_text(json.dumps({"data": list(entries)}))


def reworded(records: Any, copy: int) -> Any:
    """Equal texts would be stored and scored once, which real data does not allow."""
    return json.loads(json.dumps(records).replace(" of ", f" of{copy} "))


def repeated_papers(papers: dict[str, Any], questions: int) -> Iterator[tuple[str, Any]]:
    for copy in count():
        for key, paper in reworded(papers, copy).items():
            qas = [q | {"question_id": f"{copy}-{q['question_id']}"} for q in paper["qas"]]
            yield f"{copy}-{key}", paper | {"title": f"{paper['title']} {copy}", "qas": qas}
            questions -= sum(
                any(a["answer"]["extractive_spans"] for a in q["answers"]) for q in qas
            )
            if questions <= 0:
                return


def repeated_dialogues(entries: list[Any], questions: int) -> Iterator[Any]:
    for copy in count():
        for entry in reworded(entries, copy):
            [body] = entry["paragraphs"]
            qas = [q | {"id": f"{copy}-{q['id']}"} for q in body["qas"]]
            yield entry | {"paragraphs": [body | {"id": f"{copy}-{body['id']}", "qas": qas}]}
            questions -= len(qas)
            if questions <= 0:
                return


def own_work(task: str, data: Path, window: int) -> tuple[float, float, float]:
    """Seconds and peak GB to load, fit and score; and seconds for one pass of the tokenizer.

    Imports come first and are not timed, since a model's backend has made them already.
    """
    from lm_eval.evaluator import evaluate
    from lm_eval.models.dummy import DummyLM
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
    for request in loaded["tasks"][task].instances:
        tokenizer.encode(request.args[0])
    return seconds, gigabytes, time.perf_counter() - start


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def own_work_table(folder: Path, arguments: argparse.Namespace) -> str:
    rows = []
    for task in arguments.tasks:
        runs = [
            in_new_process(own_work, task, folder / "1", arguments.window)
            for _ in range(arguments.repeats)
        ]
        seconds, memory, one_pass = map(median, zip(*runs, strict=True))
        rows.append([task, seconds, one_pass, memory])
    headers = ["task", "own work s", "one tokenizer pass s", "peak GB"]
    return tabulate(rows, headers, tablefmt="github", floatfmt=".2f")


def wall_time(*command: object, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", *map(str, command)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return median(times)


def save_run(folder: Path, name: str, scale: int) -> Path:
    flags = ["--model", "dummy", "--tasks", COMPARED, "--metadata", f"data={folder / str(scale)}"]
    wall_time("seekqa", "run", *flags, "--log_samples", "--output_path", folder / name, repeats=1)
    return folder / name


def opening_time(page: Path, repeats: int) -> float:
    """Until the first question is drawn in a headless Chromium."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(repeats):
            tab, start = browser.new_page(), time.perf_counter()
            tab.goto(page.as_uri())
            tab.locator("#list a").first.wait_for()
            times.append(time.perf_counter() - start)
            tab.close()
    return median(times)


def command_table(folder: Path, repeats: int) -> str:
    timed = partial(wall_time, repeats=repeats)
    dummy = ["--model", "dummy", "--tasks", "qaspercut,quac", "--metadata", "data=sample"]
    a, large = save_run(folder, "a", 1), save_run(folder, "large", 10)
    b, page = shutil.copytree(a, folder / "b"), folder / "report.html"
    rows = [
        ["lm_eval, on the sample", timed("lm_eval", *dummy, "--include_path", tasks_path())],
        ["seekqa run, on the sample", timed("seekqa", "run", *dummy)],
        ["seekqa diff, one run", timed("seekqa", "diff", a)],
        ["seekqa diff, two runs", timed("seekqa", "diff", a, b)],
        ["seekqa table, two runs", timed("seekqa", "table", a, b)],
    ]
    pages: dict[str, list[object]] = {
        "diff --html, one run": ["diff", a],
        "report, quac_all_turns alone": ["report", a, "--tasks", "quac_all_turns"],
        "report, one run": ["report", a],
        "report, two runs": ["report", a, b],
        "report, one run at 10x": ["report", large],
    }
    for label, command in pages.items():
        rows.append([f"{label}: write", timed("seekqa", *command, "--html", page)])
        size = f"{page.stat().st_size / 1e6:.0f} MB"
        rows.append([f"{label}: open ({size})", opening_time(page, repeats)])
    return tabulate(rows, ["command", "median s"], tablefmt="github", floatfmt=".2f")


def time_and_memory(*command: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak GB of one `seekqa` command."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "seekqa", *map(str, command)]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return (
        time.perf_counter() - start,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * 1024 / 1e9,
    )


def many_models(folder: Path, task: str, size: int) -> Path:
    """One run under `size` names. Their samples files are links to one file."""
    flags = ["--model", "dummy", "--tasks", task, "--metadata", f"data={folder / '1'}"]
    wall_time("seekqa", "run", *flags, "--log_samples", "--output_path", folder / task, repeats=1)
    [results_file], [samples] = (
        list((folder / task).rglob(f"{kind}_*")) for kind in ("results", "samples")
    )
    results = json.loads(results_file.read_bytes())
    for number in range(size):
        (own := folder / f"{task} runs" / str(number)).mkdir(parents=True)
        results["configs"][task]["metadata"]["model"] = f"model {number}"
        for key in ("answer_f1,none", "official_f1,none"):  # or there would be nothing to rank
            results["results"][task][key] = number / size
        (own / results_file.name).write_text(json.dumps(results))
        os.link(samples, own / samples.name)
    return folder / f"{task} runs"


def reversed_passages(folder: Path) -> Path:
    """A context file with a whole ranking for each question."""
    rows = export("qasper_full", folder / "1")
    lines = (json.dumps({"id": row["id"], "context": row["passages"][::-1]}) for row in rows)
    (path := folder / "mine.jsonl").write_text("\n".join(lines))
    return path


def study_table(folder: Path, repeats: int) -> str:
    exporting = ["export", "--task", "qasper_full", "--data"]
    commands: dict[str, list[object]] = {
        f"export{label}, {scale}x": [*exporting, folder / str(scale), *flags]
        for label, flags in (("", []), (" --context bm25", ["--context", "bm25"]))
        for scale in (1, 10)
    }
    commands["recall, 3 contexts at 3 budgets"] = [
        *("recall", "bm25", "paper", reversed_passages(folder), "--budget", "256,1024,4096"),
        *("--tokenizer", TOKENIZER, "--data", folder / "1", "--plot", folder / "recall.pdf"),
    ]
    for task in ("qasper_full", "quac_all_turns"):
        commands[f"table, 100 runs of {task}"] = ["table", many_models(folder, task, 100)]
    rows = [
        [
            label,
            *map(median, zip(*(time_and_memory(*command) for _ in range(repeats)), strict=True)),
        ]
        for label, command in commands.items()
    ]
    return tabulate(
        rows, ["command", "median s", "CPU s", "peak GB"], tablefmt="github", floatfmt=".2f"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of JSON files under the official names")
    parser.add_argument("--window", type=int, default=8192)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=TASKS, help="for own work")
    parser.add_argument("--no-commands", action="store_true")
    parser.add_argument("--only-study", action="store_true", help="of the commands")
    arguments = parser.parse_args()

    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(TOKENIZER)  # cached now, so that no timing includes the network
    os.environ.update(HF_HUB_OFFLINE="1", TOKENIZERS_PARALLELISM="false", TQDM_DISABLE="1")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for scale in (1,) if arguments.no_commands else (1, 10):
            in_new_process(write_repeated, arguments.data, folder / str(scale), scale)
        if not arguments.no_commands:
            for table in [study_table] if arguments.only_study else [command_table, study_table]:
                print(table(folder, arguments.repeats), end="\n\n", flush=True)
        print(own_work_table(folder, arguments))


if __name__ == "__main__":
    main()
