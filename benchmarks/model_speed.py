"""Time `hf` against `hf-fast` on the same docs, in turn, and check that their answers agree."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from lm_eval.evaluator import evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from tabulate import tabulate

from seekqa import tasks_path
from seekqa.fast import decoder
from seekqa.fast.model import FastHFLM
from seekqa.fast.reading import Reading

DOCS = {
    "quac_all_turns": 40,
    "quac_own_history": 22,
    "quac_helm": 16,
    "qasper_full": 7,
    "quac": 16,
    "qaspercut": 6,
}


class Timing(NamedTuple):
    seconds: float
    reading: float  # of those, in hf-fast's passes over the prompts
    peak_gb: float | None
    answers: list[str]


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def timed(backend: Any, manager: TaskManager, name: str, size: int) -> Timing:
    """Only the time within the backend counts."""
    spent = {"generating": 0.0, "reading": 0.0}

    def timing(key: str, function: Any, applies: Any = lambda *_: True) -> Any:
        def wrapped(*arguments: Any) -> Any:
            start, result = clock(backend.device), function(*arguments)
            spent[key] += (clock(backend.device) - start) * applies(*arguments)
            return result

        return wrapped

    loaded, on_gpu = manager.load([name]), backend.device.type == "cuda"
    task = loaded["tasks"][name]
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(backend.device)
    generate = timing("generating", backend.generate_until)
    forward = timing("reading", decoder.forward, lambda _, jobs: isinstance(jobs[0], Reading))
    with (
        patch.object(backend, "generate_until", generate),
        patch.object(decoder, "forward", forward),
    ):
        results = evaluate(lm=backend, task_dict=loaded, samples={name: chosen_docs(task, size)})
    answers = [task.scoring.answer(row["resps"][0][0]) for row in results["samples"][name]]
    peak = torch.cuda.max_memory_allocated(backend.device) / 1e9 if on_gpu else None
    return Timing(spent["generating"], spent["reading"], peak, answers)


def chosen_docs(task: Any, size: int) -> list[int]:
    """The first, except that `qasper_full` takes papers with three or more questions."""
    clusters = list(task.eval_docs[task.description.cluster])
    least, counts = 3 if task.task_name == "qasper_full" else 1, Counter(clusters)
    return [row for row, cluster in enumerate(clusters) if counts[cluster] >= least][:size]


def measure(name: str, manager: TaskManager, fast: Any, arguments: Any) -> dict[str, object]:
    """hf-fast runs before and after, so that a drift in the machine's speed cancels."""

    def run(backend_class: Any, size: str) -> Timing:
        backend = backend_class(fast.model, tokenizer=fast.tokenizer, batch_size=size)
        return timed(backend, manager, name, arguments.docs or DOCS[name])

    ours, stock, at_size = [run(FastHFLM, "auto")], {}, {}
    for size in arguments.batches:
        stock[size] = run(HFLM, size)
        if arguments.every_size:
            at_size[size] = run(FastHFLM, size)
    ours.append(run(FastHFLM, "auto"))
    best = min(stock.values(), key=lambda timing: timing.seconds)
    seconds = fmean(timing.seconds for timing in ours)
    same = sum(x == y for x, y in zip(best.answers, ours[0].answers, strict=True))
    row = {
        "task": name,
        "hf s, by batch size": "; ".join(
            f"{key}: {timing.seconds:.1f}" for key, timing in stock.items()
        ),
        "hf-fast s, auto": ", ".join(f"{timing.seconds:.1f}" for timing in ours),
        "speed-up": f"{best.seconds / seconds:.2f}",
        "over its reading": f"{seconds / fmean(timing.reading for timing in ours):.2f}",
        "same answers": f"{same} of {len(best.answers)}",
    }
    if at_size:
        row["hf-fast s, by batch size"] = "; ".join(
            f"{k}: {v.seconds:.1f}" for k, v in at_size.items()
        )
    if best.peak_gb:
        row["peak GB, hf and hf-fast"] = f"{best.peak_gb:.1f}, {ours[0].peak_gb:.1f}"
    print(row, file=sys.stderr, flush=True)
    return dict(row)


def whole_commands(arguments: Any) -> str:
    flags = ["--tasks", "quac_all_turns", "--limit", "80", "--metadata", f"data={arguments.data}"]
    flags += ["--model_args", f"pretrained={arguments.model},dtype={arguments.dtype}"]
    flags += ["--device", arguments.device]
    commands = [
        ["lm_eval", "--include_path", str(tasks_path()), "--batch_size", arguments.batches[0]],
        ["seekqa", "run", "--model", "hf-fast"],
    ]
    seconds = []
    for command in commands:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", *command, *flags], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    stock, fast = seconds
    return (
        f"Whole commands on 80 turns: {stock:.0f} s and {fast:.0f} s, speed-up {stock / fast:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the tasks' data setting")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--tasks", nargs="*", choices=DOCS, default=list(DOCS))
    parser.add_argument("--docs", type=int, help="for each task; a GPU needs hundreds")
    parser.add_argument("--batches", nargs="+", default=["1", "4", "8"], help="sizes for hf")
    parser.add_argument("--window", type=int, help="the tasks' setting, to shorten the run")
    parser.add_argument("--every-size", action="store_true", help="time hf-fast at those too")
    parser.add_argument("--commands", action="store_true", help="time two whole commands too")
    arguments = parser.parse_args()

    # Else the trial may let one of hf's replies run on, which on a few docs would flatter hf-fast.
    metadata = {"data": arguments.data, "ignore_faults": True}
    metadata |= {"window": arguments.window} if arguments.window else {}
    manager = TaskManager(include_path=tasks_path(), include_defaults=False, metadata=metadata)
    fast = FastHFLM(arguments.model, dtype=arguments.dtype, device=arguments.device)
    timed(fast, manager, "quac", 1)  # warms up
    rows = [measure(name, manager, fast, arguments) for name in arguments.tasks]
    print(tabulate(rows, "keys", tablefmt="github", disable_numparse=True), flush=True)
    if arguments.commands:
        print(whole_commands(arguments))


if __name__ == "__main__":
    main()
