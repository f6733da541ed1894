"""Time whole runs of `hf` and `hf-fast` on the same questions, and check that their answers agree.

A run's time includes fitting its prompts, its trial and its scoring, but not loading the model.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any
from unittest.mock import patch

import torch
from lm_eval.evaluator import evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from tabulate import tabulate

from seekqa import SeekqaTask, tasks_path
from seekqa.fast.decoder import Decoder
from seekqa.harness.fast import FastHFLM
from seekqa.run.run import Run

QUESTIONS = {
    "quac_all_turns": 40,
    "quac_own_history": 22,
    "quac_helm": 16,
    "qasper_full": 7,
    "quac": 16,
    "qaspercut": 6,
}


@dataclass
class Stopwatch:
    """Adds up the time that is spent inside a function."""

    device: torch.device
    seconds: float = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: object, **options: object) -> object:
            start = self._now()
            result = function(*arguments, **options)
            self.seconds += self._now() - start
            return result

        return timed

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()


@dataclass
class Timing:
    """One run. The trial and the reading are parts of the whole, and overlap."""

    whole: Stopwatch
    trial: Stopwatch
    reading: Stopwatch  # hf-fast's passes over the prompts, which no decoder can avoid
    answers: list[str] = field(default_factory=list)
    peak_gb: float | None = None


def time_run(lm: HFLM, manager: TaskManager, task_name: str, size: int) -> Timing:
    timing = Timing(Stopwatch(lm.device), Stopwatch(lm.device), Stopwatch(lm.device))
    loaded = manager.load([task_name])
    task = loaded["tasks"][task_name]
    samples = {task_name: chosen_docs(task, size)}
    is_on_gpu = lm.device.type == "cuda"
    if is_on_gpu:
        torch.cuda.reset_peak_memory_stats(lm.device)

    with (
        patch.object(Run, "_try", timing.trial.around(Run._try)),
        patch.object(Decoder, "_read_prompts", timing.reading.around(Decoder._read_prompts)),
    ):
        results = timing.whole.around(evaluate)(lm=lm, task_dict=loaded, samples=samples)

    replies = [row["resps"][0][0] for row in results["samples"][task_name]]
    timing.answers = [task.scoring.answer(reply) for reply in replies]
    if is_on_gpu:
        timing.peak_gb = torch.cuda.max_memory_allocated(lm.device) / 1e9
    return timing


def chosen_docs(task: SeekqaTask, size: int) -> list[int]:
    """The first rows, except that `qasper_full` takes only papers with three or more questions."""
    clusters = list(task.eval_docs[task.description.cluster])
    questions_on = Counter(clusters)
    fewest = 3 if task.task_name == "qasper_full" and size < len(clusters) / 2 else 1
    return [row for row, cluster in enumerate(clusters) if questions_on[cluster] >= fewest][:size]


def measure(
    task_name: str, manager: TaskManager, loaded: HFLM, arguments: argparse.Namespace
) -> dict[str, str]:
    """One row of the table. hf-fast runs before and after `hf`, so that a drift cancels."""

    def run(lm_class: type[HFLM], batch_size: str) -> Timing:
        lm = lm_class(loaded.model, tokenizer=loaded.tokenizer, batch_size=batch_size)
        return time_run(lm, manager, task_name, arguments.docs or QUESTIONS[task_name])

    fast = [run(FastHFLM, "auto")]
    stock = {size: run(HFLM, size) for size in arguments.batches}
    if stock:
        fast.append(run(FastHFLM, "auto"))
    seconds = fmean(timing.whole.seconds for timing in fast)
    row = {
        "task": task_name,
        "questions": str(len(fast[0].answers)),
        "hf-fast s, auto": ", ".join(f"{timing.whole.seconds:.1f}" for timing in fast),
        "over its reading": f"{seconds / fmean(timing.reading.seconds for timing in fast):.2f}",
        "in the trial": f"{fmean(timing.trial.seconds for timing in fast) / seconds:.1%}",
    }
    if stock:
        best = min(stock.values(), key=lambda timing: timing.whole.seconds)
        same = sum(x == y for x, y in zip(best.answers, fast[0].answers, strict=True))
        row["hf s, by batch size"] = by_batch_size(stock)
        row["speed-up"] = f"{best.whole.seconds / seconds:.2f}"
        row["same answers"] = f"{same} of {len(best.answers)}"
        if best.peak_gb:
            row["peak GB, hf and hf-fast"] = f"{best.peak_gb:.1f}, {fast[0].peak_gb:.1f}"
    if arguments.every_size:
        at_sizes = {size: run(FastHFLM, size) for size in arguments.batches}
        row["hf-fast s, by batch size"] = by_batch_size(at_sizes)
    print(row, file=sys.stderr, flush=True)
    return row


def by_batch_size(timings: dict[str, Timing]) -> str:
    return "; ".join(f"{size}: {timing.whole.seconds:.1f}" for size, timing in timings.items())


def time_commands(arguments: argparse.Namespace) -> str:
    """Time `lm_eval` and `seekqa run` as processes, with their start and their loading."""
    flags = ["--tasks", "quac_all_turns", "--limit", "80", "--metadata", f"data={arguments.data}"]
    flags += ["--model_args", f"pretrained={arguments.model},dtype={arguments.dtype}"]
    flags += ["--device", arguments.device]

    def seconds_of(*command: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", *command, *flags], check=True, capture_output=True)
        return time.perf_counter() - start

    stock = seconds_of("lm_eval", "--include_path", str(tasks_path()))
    fast = seconds_of("seekqa", "run", "--model", "hf-fast")
    return f"Whole commands on 80 turns: {stock:.0f} s and {fast:.0f} s, {stock / fast:.2f} times"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the tasks' data setting")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--tasks", nargs="*", choices=QUESTIONS, default=list(QUESTIONS))
    parser.add_argument("--docs", type=int, help="questions of each task; a GPU needs hundreds")
    parser.add_argument(
        "--batches", nargs="*", default=["1", "4", "8"], help="sizes for hf; none leaves it out"
    )
    parser.add_argument("--window", type=int, help="the tasks' setting, to shorten the run")
    parser.add_argument("--every-size", action="store_true", help="time hf-fast at those too")
    parser.add_argument("--commands", action="store_true", help="time two whole commands too")
    arguments = parser.parse_args()

    metadata = {"data": arguments.data}
    if arguments.window:
        metadata["window"] = arguments.window
    manager = TaskManager(include_path=tasks_path(), include_defaults=False, metadata=metadata)
    loaded = FastHFLM(arguments.model, dtype=arguments.dtype, device=arguments.device)
    time_run(loaded, manager, "quac", 1)  # warms up
    rows = [measure(name, manager, loaded, arguments) for name in arguments.tasks]
    print(tabulate(rows, "keys", tablefmt="github", disable_numparse=True), flush=True)
    if arguments.commands:
        print(time_commands(arguments))


if __name__ == "__main__":
    main()
